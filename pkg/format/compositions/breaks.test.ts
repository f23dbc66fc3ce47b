import { expect } from 'chai';
import { crd } from '../../../test/support/packages.ts';
import { COMPUTED, MORE_FIELDS } from './body.ts';
import { breaksBetween } from './breaks.ts';

const text = { type: 'string' };
const object = (properties, required?) => ({ type: 'object', properties, required });
const withSpec = (spec, versions) => crd('zones.dns.io', { versions, schema: object({ spec }) });

describe('what a change of a CRD does to a Composition', () => {
  const judge = breaksBetween(
    withSpec(
      object({
        region: text,
        size: text,
        tier: text,
        rules: { type: 'array', items: object({ old: text, id: text }) },
      }),
      ['v1beta1', 'v1'],
    ),
    withSpec(
      object(
        {
          name: text,
          size: { type: 'integer' },
          tier: { ...text, enum: ['gold'] },
          rules: { type: 'array', items: object({ id: text }) },
        },
        ['name'],
      ),
      ['v1'],
    ),
  );
  const writing = (spec) => ({ version: 'v1', body: { spec } });
  const named = (spec) => writing({ name: 'a', ...spec });
  const cases = [
    ['fields that stay', named({ tier: 'gold', rules: [{ id: COMPUTED }] }), ''],
    ['a removed field', named({ region: 'eu' }), 'spec.region is removed'],
    [
      'a removed field in a list, by a patch',
      named({ rules: [{}, { old: COMPUTED }] }),
      'spec.rules[*].old is removed',
    ],
    ['a computed value of the old type', named({ size: COMPUTED }), 'spec.size changes from string to integer'],
    ['a computed value that may not be allowed', named({ tier: COMPUTED }), '?'],
    ['a computed list', named({ rules: COMPUTED }), '?'],
    ['no value for a field that becomes required', writing({}), 'spec.name becomes required'],
    ['a spec that gets more fields', writing({ [MORE_FIELDS]: COMPUTED }), '?'],
    ['a mere reference', { version: 'v1', body: { matchName: 'a' } }, ''],
    ['a version that goes', { version: 'v1beta1' }, 'version v1beta1 is no longer served'],
    ['a version that was never served', { version: 'v9' }, ''],
    ['a computed version', {}, '?'],
  ];
  for (const [name, mention, expected] of cases) {
    it(`judges ${name}`, () => {
      const { clauses, isUncertain } = judge(mention);
      expect(`${clauses.join()}${isUncertain ? '?' : ''}`).to.equal(expected);
    });
  }

  it('finds a value that is no longer allowed', () => {
    expect(judge(named({ tier: 'tin' })).clauses.join()).to.match(/^spec\.tier /);
  });
});
