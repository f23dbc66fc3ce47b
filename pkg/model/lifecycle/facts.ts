// Runs pure decisions that depend on slow facts, such as dry runs and counts. A decision returns the name of a fact
// that it lacks, and is called again with that fact.

export interface Needs<Facts> {
  readonly needs: keyof Facts;
  /** The CRDs to count, if the fact is a count. */
  readonly crds?: readonly string[];
}

/** A function that fetches each fact. Only these differ between the controller and the commands. */
export type Gatherers<Facts> = {
  readonly [Name in keyof Facts]-?: (crds: readonly string[]) => Facts[Name] | Promise<Facts[Name]>;
};

/** Calls `decide`, and fetches each fact that it asks for, until it returns a decision. */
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
