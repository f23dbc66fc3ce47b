import { expect } from 'chai';
import { UsageError } from '../util/errors.ts';
import { GATE_NAMES, GATES, parseGates } from './gates.ts';

describe('parseGates', () => {
  it('has alpha off, and beta on', () => {
    expect(parseGates(' ')).to.include({ KindPruning: false, ActivationRules: true, DependencyUpgrades: true });
  });

  for (const name of GATE_NAMES) {
    it(`turns ${name} on and off, and nothing else`, () => {
      expect(parseGates(`+${name}`)).to.deep.equal({ ...parseGates(''), [name]: true });
      expect(parseGates(` -${name} `)).to.deep.equal({ ...parseGates(''), [name]: false });
    });
  }

  const refusals = {
    '+Nonsense': 'no feature gate Nonsense',
    '+constructor': 'no feature gate constructor',
    '+KindPruning,-KindPruning': 'given twice',
    '+KindPruning,+KindPruning': 'given twice',
    'KindPruning=true': 'Write +Name or -Name',
    KindPruning: 'Write +Name or -Name',
    '+KindPruning,': 'Write +Name or -Name',
  };
  for (const [text, words] of Object.entries(refusals)) {
    it(`refuses "${text}", and lists the valid gates`, () => {
      const parse = () => parseGates(text);
      expect(parse).to.throw(UsageError, words);
      for (const name of GATE_NAMES) expect(parse).to.throw(`${name} (${GATES[name].stage})`);
    });
  }
});
