import { expect } from 'chai';
import { FAMILY_LABEL } from '../../../apis/metadata.ts';
import { checkFamily, type LintedPackage } from './lint-rules.ts';
import { packageNameOf } from '../../format/family/template.ts';

const CONFIG = 'r.io/acme/provider-family-x';

function member(source: string, { crds = [`things.${source}`], label = 'provider-family-x', needs = [CONFIG] } = {}) {
  const dependencies = needs.map((repository) => ({ kind: 'Provider' as const, package: repository, constraint: '*' }));
  const labels: Record<string, string> = label ? { [FAMILY_LABEL]: label } : {};
  const meta = { kind: 'Provider' as const, name: source, labels, annotations: {}, dependencies, capabilities: [] };
  return {
    reference: `${source}:v1.0.0`,
    meta,
    objects: crds.map((name) => ({ kind: 'CustomResourceDefinition', name })),
  };
}

describe('checkFamily', () => {
  const valid = [member(CONFIG, { needs: [] }), member('r.io/acme/s3', { crds: ['buckets.s3'] })];
  const cases: [why: string, added: LintedPackage, expected: string[]][] = [
    ['a valid member', member('r.io/acme/a'), []],
    ['the config provider reached through another', member('r.io/acme/a', { needs: ['r.io/acme/s3'] }), []],
    ['a bundle, which is no member', member('r.io/team/a', { crds: [], label: '', needs: ['r.io/acme/s3'] }), []],
    ['a CRD in two packages', member('r.io/acme/a', { crds: ['buckets.s3'] }), ['duplicate-crd s3']],
    ['no label', member('r.io/acme/a', { label: '' }), ['missing-label a']],
    ["another family's label", member('r.io/acme/a', { label: 'provider-family-y' }), ['missing-label a']],
    ['no dependency', member('r.io/acme/a', { needs: [] }), ['missing-dependency a']],
    ['another organisation', member('r.io/other/a'), ['different-organisations a']],
    ['another port', member('r.io:5000/acme/a'), ['different-organisations a']],
    ['too many CRDs', member('r.io/acme/a', { crds: ['a', 'b', 'c'] }), ['large-service a']],
  ];
  for (const [why, added, expected] of cases) {
    it(`finds ${expected.join() || 'nothing'} for ${why}`, () => {
      const findings = checkFamily([...valid, added], [], 2);
      expect(findings.map((it) => `${it.rule} ${packageNameOf(it.package)}`)).to.deep.equal(expected);
    });
  }

  it('does not blame the services for a config provider that was never pushed', () => {
    expect(checkFamily(valid.slice(1), [`${CONFIG}:v1.0.0`], 2)).to.deep.equal([]);
  });
});
