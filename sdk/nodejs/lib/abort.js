/**
 * Those who wait on each signal. They share one listener, since Node.js warns of a leak at the eleventh, and a
 * server gives one signal to all of its turns.
 * @type {WeakMap<AbortSignal, Set<() => void>>}
 */
const waiting = new WeakMap();

/** @this {AbortSignal} */
function tellWaiting() {
  for (const listener of waiting.get(this) ?? []) listener();
}

/**
 * Calls `listener` when the signal aborts, or now if it has. Returns the function that stops listening.
 * @param {AbortSignal} signal
 * @param {() => void} listener
 */
export function onAbort(signal, listener) {
  const listeners = waiting.get(signal) ?? new Set();
  signal.addEventListener("abort", tellWaiting);
  waiting.set(signal, listeners.add(listener));
  if (signal.aborted) listener();
  return () => {
    listeners.delete(listener);
    if (listeners.size === 0) signal.removeEventListener("abort", tellWaiting);
  };
}

/**
 * Settles as `promise` does, or resolves to undefined as soon as one of the signals aborts.
 * @template T
 * @param {Promise<T>} promise
 * @param {AbortSignal[]} signals
 * @returns {Promise<T | undefined>}
 */
export function unlessAborted(promise, ...signals) {
  return new Promise((resolve, reject) => {
    const stops = signals.map((signal) => onAbort(signal, () => resolve(undefined)));
    void promise.then(resolve, reject).then(() => stops.forEach((stop) => stop()));
  });
}
