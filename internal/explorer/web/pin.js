// The keys that a visitor has pinned for this address.
import { orElse } from "./bytes.js";
import { readBase } from "./place.js";

const pinSlot = "kiln pin " + readBase;

/** Returns the pin: verifier keys, one to a line, or "". */
export const savedPin = () => orElse("", () => localStorage.getItem(pinSlot) ?? "");

/**
 * Keeps a pin, or forgets it if it is "". Reports whether the browser let it.
 * @param {string} pin
 */
export const savePin = (pin) => orElse(false, () => {
  if (pin) localStorage.setItem(pinSlot, pin);
  else localStorage.removeItem(pinSlot);
  return true;
});

/**
 * Tells of each pin that another tab saves.
 * @param {(pin: string) => void} changed
 */
export function watchPin(changed) {
  addEventListener("storage", ({ key }) => (key === pinSlot || key === null) && changed(savedPin()));
  // A page that Back brings out of the browser's cache has missed those events.
  addEventListener("pageshow", ({ persisted }) => persisted && changed(savedPin()));
}
