// Feature gates. This table gives the docs, the start-up log and the metric.

export const GATES = {
  ActivationRules: { stage: 'alpha', purpose: 'ActivationRules hold revisions back.' },
  AutomaticRollback: { stage: 'alpha', purpose: 'A runtime that misses its deadline gives way to the previous one.' },
  DependencyPruning: { stage: 'alpha', purpose: 'Dependencies that nothing needs and that hold no objects go.' },
  KindPruning: { stage: 'alpha', purpose: 'Empty CRDs that no activation policy selects any more go.' },
  DependencyUpgrades: { stage: 'beta', purpose: 'Dependencies that xfam installed move when a dependent needs that.' },
  SignatureVerification: { stage: 'GA', purpose: "ImageConfigs' signature policies are enforced." },
} as const;

export type Gates = Readonly<Record<keyof typeof GATES, boolean>>;
