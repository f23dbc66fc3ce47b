const PREFIX_POWERS: Readonly<Record<string, number>> = {
  n: -3,
  u: -2,
  m: -1,
  k: 1,
  K: 1,
  M: 2,
  G: 3,
  T: 4,
  P: 5,
  E: 6,
};

/** Parses a Kubernetes quantity such as `500m`, `2Gi` or `1e3`. Returns NaN for any other text. */
export function parseQuantity(quantity: string | number): number {
  const [, amount, prefix = '', binary] =
    /^([-+]?[\d.]+(?:[eE][-+]?\d+)?)(?:([numkKMGTPE])(i)?)?$/.exec(String(quantity)) ?? [];
  return Number(amount) * (binary ? 1024 : 1000) ** (PREFIX_POWERS[prefix] ?? 0);
}
