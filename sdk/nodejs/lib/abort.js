/**
 * Settles as `promise` does, or resolves to undefined as soon as one of the signals aborts.
 * @template T
 * @param {Promise<T>} promise
 * @param {AbortSignal[]} signals
 * @returns {Promise<T | undefined>}
 */
export function unlessAborted(promise, ...signals) {
  return new Promise((resolve, reject) => {
    const giveUp = () => resolve(undefined);
    for (const signal of signals) {
      if (signal.aborted) giveUp();
      signal.addEventListener("abort", giveUp);
    }
    void promise.then(resolve, reject).then(() => {
      for (const signal of signals) signal.removeEventListener("abort", giveUp);
    });
  });
}
