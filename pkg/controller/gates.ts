// Feature gates. The docs, the start-up log and the metric all come from this table.
import { UsageError } from '../util/errors.ts';

interface Gate {
  /** An alpha gate is off by default, and a beta gate is on. */
  readonly stage: 'alpha' | 'beta';
  readonly purpose: string;
}

export const GATES = {
  ActivationRules: { stage: 'beta', purpose: 'ActivationRules hold revisions back.' },
  AutomaticRollback: {
    stage: 'beta',
    purpose: 'A new runtime is on trial, and is rolled back if it crashes or breaks resources.',
  },
  DependencyPruning: { stage: 'alpha', purpose: 'A dependency that nothing needs and that has no objects is deleted.' },
  KindPruning: { stage: 'alpha', purpose: 'An empty CRD that no activation policy selects any more is deleted.' },
  DependencyUpgrades: {
    stage: 'beta',
    purpose: 'A dependency that xfam installed changes version when a dependent needs that.',
  },
  StartCheck: { stage: 'beta', purpose: "A pod tries an upgrade's image before the running one is stopped." },
} as const satisfies Record<string, Gate>;

export type GateName = keyof typeof GATES;
export type Gates = Readonly<Record<GateName, boolean>>;

export const GATE_NAMES = Object.keys(GATES) as GateName[];

/** Reads `+A,-B` over the defaults. Throws a UsageError that lists the valid gates. */
export function parseGates(text: string): Gates {
  const chosen = new Map<string, boolean>();
  for (const entry of text.trim() === '' ? [] : text.split(',').map((part) => part.trim())) {
    const [, sign, name] = /^([+-])(\w+)$/.exec(entry) ?? [];
    if (name === undefined) throw invalid(`"${entry}" is not a feature gate setting. Write +Name or -Name`);
    if (!isGate(name)) throw invalid(`There is no feature gate ${name}`);
    if (chosen.has(name)) throw invalid(`The feature gate ${name} is given twice`);
    chosen.set(name, sign === '+');
  }
  return Object.fromEntries(
    GATE_NAMES.map((name) => [name, chosen.get(name) ?? GATES[name].stage !== 'alpha']),
  ) as Gates;
}

function isGate(name: string): name is GateName {
  return Object.hasOwn(GATES, name);
}

function invalid(problem: string): UsageError {
  const valid = GATE_NAMES.map((name) => `${name} (${GATES[name].stage})`).join(', ');
  return new UsageError(`${problem}. The gates are: ${valid}.`);
}
