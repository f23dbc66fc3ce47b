// Feature gates. This table gives the docs, the start-up log and the metric.
import { UsageError } from '../util/errors.ts';

interface Gate {
  /** Alpha is off by default, beta is on, and GA cannot be turned off. */
  readonly stage: 'alpha' | 'beta' | 'GA';
  readonly purpose: string;
}

export const GATES = {
  ActivationRules: { stage: 'alpha', purpose: 'ActivationRules hold revisions back.' },
  AutomaticRollback: {
    stage: 'beta',
    purpose: 'A new runtime is on trial, and is rolled back if it crashes or breaks resources.',
  },
  DependencyPruning: { stage: 'alpha', purpose: 'Dependencies that nothing needs and that hold no objects go.' },
  KindPruning: { stage: 'alpha', purpose: 'Empty CRDs that no activation policy selects any more go.' },
  DependencyUpgrades: { stage: 'beta', purpose: 'Dependencies that xfam installed move when a dependent needs that.' },
  StartCheck: { stage: 'beta', purpose: "A pod tries an upgrade's image before the running one is stopped." },
  SignatureVerification: { stage: 'GA', purpose: "ImageConfigs' signature policies are enforced." },
} as const satisfies Record<string, Gate>;

export type GateName = keyof typeof GATES;
export type Gates = Readonly<Record<GateName, boolean>>;

export const GATE_NAMES = Object.keys(GATES) as GateName[];

/** Gates of earlier releases, each with what became of it. */
const REMOVED: Readonly<Record<string, string>> = {};

/** Reads `+A,-B` over the defaults. Throws a UsageError that lists the valid gates. */
export function parseGates(text: string, removed = REMOVED): Gates {
  const chosen = new Map<string, boolean>();
  for (const entry of text.trim() === '' ? [] : text.split(',').map((part) => part.trim())) {
    const [, sign, name] = /^([+-])(\w+)$/.exec(entry) ?? [];
    if (name === undefined) throw invalid(`"${entry}" is not a feature gate setting. Write +Name or -Name`);
    if (Object.hasOwn(removed, name)) throw invalid(`The feature gate ${name} was removed: ${removed[name]}`);
    if (!isGate(name)) throw invalid(`There is no feature gate ${name}`);
    if (chosen.has(name)) throw invalid(`The feature gate ${name} is given twice`);
    if (sign === '-' && GATES[name].stage === 'GA') throw invalid(`${name} is GA and cannot be turned off`);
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
