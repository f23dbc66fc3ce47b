import { fileURLToPath } from 'node:url';
import { expect } from 'chai';
import { parseDocuments } from '../../format/manifests/document.ts';
import { readDocuments } from '../../format/manifests/read.ts';
import { declaredIn } from './files.ts';

const PROVIDER = 'apiVersion: pkg.crossplane.io/v1\nkind: Provider\nmetadata:\n  name: a\n';
const SPEC = 'spec:\n  package: r.io/o/a:v1\n';
const CONFIG = 'apiVersion: pkg.crossplane.io/v1beta1\nkind: DeploymentRuntimeConfig\nmetadata: {name: a}\n';
const container = (fields: string) =>
  `${CONFIG}spec:\n deploymentTemplate:\n  spec:\n   template:\n    spec:\n     containers:\n     - name: c\n       ${fields}\n`;

async function problemsIn(text: string): Promise<string[]> {
  return (await declaredIn(parseDocuments('f', text))).problems.map(({ line, message }) => `${line}: ${message}`);
}

describe('the files of a plan', () => {
  const cases: Record<string, [string, RegExp]> = {
    'a policy in lower case': [
      `${PROVIDER}${SPEC}  revisionActivationPolicy: manual\n`,
      /^7: .* Did you mean "Manual"/,
    ],
    'a misspelt way of deletion': [
      `${PROVIDER}  annotations: {xfam.dev/on-delete: orphan}\n${SPEC}`,
      /^5: .* "Orphan"/,
    ],
    'a misspelt annotation': [
      `${PROVIDER}  annotations: {xfam.dev/prnue: disabled}\n${SPEC}`,
      /^5: .* "xfam.dev\/prune"/,
    ],
    'a package without a tag': [`${PROVIDER}spec:\n  package: r.io/o/a\n`, /^6: spec.package must name a registry/],
    'a package with a scheme': [`${PROVIDER}spec:\n  package: https://r.io/o/a:v1\n`, /^6: .* leave out the scheme/],
    "a misspelt field of a pod's template": [container('resoruces: {}'), /^11: .* Did you mean "resources"/],
    'a number for an environment variable': [container('env: [{name: A, value: 1}]'), /^11: .* Put it in quotes/],
  };
  for (const [mistake, [text, expected]] of Object.entries(cases)) {
    it(`point to ${mistake}`, async function () {
      this.timeout(20_000);
      const problems = await problemsIn(text);
      expect(problems).to.have.length(1);
      expect(problems[0]).to.match(expected);
    });
  }

  it('may give a quantity or a port as a number', async () => {
    expect(
      await problemsIn(container('resources: {limits: {cpu: 1}}\n       livenessProbe: {httpGet: {port: 80}}')),
    ).to.deep.equal([]);
  });

  it('are searched further after one mistake in an object', async () => {
    expect(await problemsIn(`${PROVIDER}spec:\n  package: a\n  revisionHistoryLimit: x\n`)).to.have.length(2);
  });

  it('in examples/manifests have no problem', async () => {
    const files = await declaredIn(
      await readDocuments([fileURLToPath(new URL('../../../examples/manifests', import.meta.url))]),
    );
    expect(files.problems).to.deep.equal([]);
    expect(files.manifests).to.have.length.above(3);
  });
});
