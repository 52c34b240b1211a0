/** @import { TurnEvent } from "../minime.js" */

/** The events that a stream's consumer hasn't read yet. */
export class Backlog {
  /** The size of their frames. */
  size = 0;
  /** @type {{ event: TurnEvent, size: number }[]} */
  #newer = [];
  /**
   * Reversed, so that taking the oldest is a `pop`.
   * @type {{ event: TurnEvent, size: number }[]}
   */
  #older = [];
  #ended = false;
  #wake = () => {};

  /**
   * @param {TurnEvent} event
   * @param {number} size
   */
  push(event, size) {
    if (this.#ended) return;
    this.#newer.push({ event, size });
    this.size += size;
    this.#wake();
  }

  /** Resolves to the oldest event, or to undefined when there will be no more. */
  async take() {
    while (this.#older.length === 0) {
      if (this.#newer.length > 0) [this.#older, this.#newer] = [this.#newer.reverse(), []];
      else if (this.#ended) return undefined;
      else await new Promise((resolve) => (this.#wake = () => resolve(undefined)));
    }
    const oldest = this.#older.pop();
    this.size -= oldest?.size ?? 0;
    return oldest?.event;
  }

  end() {
    this.#ended = true;
    this.#wake();
  }

  /** Drops what is unread and whatever comes later. */
  discard() {
    [this.#older, this.#newer, this.size] = [[], [], 0];
    this.end();
  }
}
