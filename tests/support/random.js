/** A repeatable source of whole numbers: each call of the result gives one below its argument. */
export const seeded = (seed) => (below) => (seed = (seed * 48271) % 2147483647) % below;
