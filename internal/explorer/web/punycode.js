// Punycode (RFC 3492). A browser's own encoder maps and refuses labels by rules that vary.

const puny = { base: 36, tMin: 1, tMax: 26, skew: 38, damp: 700, initialBias: 72, initialN: 128 };

/** @param {number} digit */
const punyDigit = (digit) => "abcdefghijklmnopqrstuvwxyz0123456789"[digit];

/** @type {(delta: number, points: number, first: boolean) => number} */
function adaptBias(delta, points, first) {
  const { base, tMin, tMax, skew, damp } = puny;
  delta = Math.floor(delta / (first ? damp : 2));
  delta += Math.floor(delta / points);
  let k = 0;
  for (; delta > ((base - tMin) * tMax) / 2; k += base) delta = Math.floor(delta / (base - tMin));
  return k + Math.floor(((base - tMin + 1) * delta) / (delta + skew));
}

/** @type {(delta: number, bias: number) => string} */
function punyNumber(delta, bias) {
  const { base, tMin, tMax } = puny;
  for (let k = base, digits = ""; ; k += base) {
    const threshold = Math.min(Math.max(k - bias, tMin), tMax);
    if (delta < threshold) return digits + punyDigit(delta);
    digits += punyDigit(threshold + ((delta - threshold) % (base - threshold)));
    delta = Math.floor((delta - threshold) / (base - threshold));
  }
}

/** @param {string} label */
export function punycode(label) {
  const points = Array.from(label, (c) => c.codePointAt(0) ?? 0), basic = label.replace(/[^\0-\x7f]/g, "");
  let encoded = basic && basic + "-", handled = basic.length, delta = 0, bias = puny.initialBias;
  for (let n = puny.initialN; handled < points.length; n++, delta++) {
    const next = Math.min(...points.filter((point) => point >= n));
    delta += (next - n) * (handled + 1);
    n = next;
    for (const point of points) {
      if (point < n) delta++;
      if (point !== n) continue;
      encoded += punyNumber(delta, bias);
      bias = adaptBias(delta, handled + 1, handled === basic.length);
      delta = 0;
      handled++;
    }
  }
  return encoded;
}
