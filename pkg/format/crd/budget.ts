/** How many CRDs a control plane serves comfortably. */
export const CRD_BUDGET = 500;

/** Warnings begin at four fifths of the budget, while there is still room for a service or two. */
export function nearsBudget(crds: number, budget = CRD_BUDGET): boolean {
  return crds >= 0.8 * budget;
}
