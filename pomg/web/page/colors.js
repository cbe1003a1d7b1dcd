// Okabe and Ito's colors for options, and viridis for scales: both suit color-blind readers.

export const PALETTE = [
  "#0072B2",
  "#E69F00",
  "#009E73",
  "#CC79A7",
  "#56B4E9",
  "#D55E00",
  "#F0E442",
  "#000000",
];
export const VIRIDIS = [
  "#440154",
  "#472D7B",
  "#3B528B",
  "#2C728E",
  "#21918C",
  "#28AE80",
  "#5EC962",
  "#ADDC30",
  "#FDE725",
];
export const [INK, SOFT, MARK] = ["#1B2530", "#55616E", "#B84F00"];
export const [TOP, MISSING, ABSENT] = [253, 254, 255];

const channels = (color) => [1, 3, 5].map((at) => parseInt(color.slice(at, at + 2), 16));

const SCALE = Array.from({ length: TOP + 1 }, (_, level) => {
  const place = (level / TOP) * (VIRIDIS.length - 1);
  const below = Math.min(Math.floor(place), VIRIDIS.length - 2);
  const [from, to] = [channels(VIRIDIS[below]), channels(VIRIDIS[below + 1])];
  return `rgb(${from.map((value, at) => Math.round(value + (to[at] - value) * (place - below)))})`;
});

export function colorOf(key, level) {
  if (level === MISSING) return "#B0B0B0";
  return key.labels.length ? PALETTE[level] : SCALE[level];
}
