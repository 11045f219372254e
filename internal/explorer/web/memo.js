// A cache of what was loaded lately.

/**
 * Returns what a map holds for a key, loading it first if need be. It forgets
 * failures, and the value that has gone unused for longest once there are too many.
 * @template T
 * @param {Map<string, Promise<T>>} map
 * @param {number} limit
 * @param {string} key
 * @param {() => Promise<T>} load
 */
export function remember(map, limit, key, load) {
  const known = map.get(key), value = known ?? load();
  if (!known) value.catch(() => map.delete(key));
  map.delete(key);
  map.set(key, value);
  if (map.size > limit) map.delete(map.keys().next().value ?? "");
  return value;
}
