// A decision that needs a slow fact, such as a dry run or a count, returns its name and is called again with it.

export interface Needs<Facts> {
  readonly needs: keyof Facts;
  /** For a count: of which CRDs. */
  readonly crds?: readonly string[];
}

/** How a caller comes by each fact. This is all that the controller and the commands do differently. */
export type Gatherers<Facts> = {
  readonly [Name in keyof Facts]-?: (crds: readonly string[]) => Facts[Name] | Promise<Facts[Name]>;
};

export async function decideWith<Facts, Decision extends object>(
  gatherers: Gatherers<Facts>,
  decide: (facts: Partial<Facts>) => Decision | Needs<Facts>,
): Promise<Decision> {
  const facts: Partial<Facts> = {};
  for (;;) {
    const decision = decide(facts);
    if (!('needs' in decision)) return decision;
    facts[decision.needs] = await gatherers[decision.needs](decision.crds ?? []);
  }
}
