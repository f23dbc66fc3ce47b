// The health checks that ship for Argo CD and Flux, run by a Lua interpreter and by the API server's CEL.
import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import yaml from 'js-yaml';
import { CRDS } from '../../apis/builtin.ts';
import { run } from '../support/commands.ts';
import { crd, resourceNamed } from '../support/packages.ts';
import { startTestSandbox, tool, until, type TestSandbox } from '../support/sandbox.ts';

const condition = (type, status, observedGeneration?, reason = 'Reason') => ({
  type,
  status,
  observedGeneration,
  reason,
});
const PAUSED = condition('Synced', 'False', 1, 'ReconcilePaused');

/** By what a Provider at generation 2 is: its conditions, and the verdicts of Argo CD and of Flux. */
const PROVIDERS = {
  'handed over and ready': [[PAUSED, condition('Ready', 'True', 2)], 'Healthy', 'current'],
  'ready at the previous generation': [
    [PAUSED, condition('Ready', 'True', 1), condition('Healthy', 'True', 2)],
    'Progressing',
  ],
  held: [[condition('Ready', 'False', 2), condition('Stalled', 'True', 2)], 'Degraded', 'failed'],
  'corrected after a hold': [[condition('Ready', 'False', 1), condition('Stalled', 'True', 1)], 'Progressing'],
  stopped: [[condition('Ready', 'False', 2, 'Stopped')], 'Suspended'],
  "Crossplane's and healthy": [
    [condition('Installed', 'True', 2), condition('Healthy', 'True', 2)],
    'Healthy',
    'current',
  ],
  "Crossplane's and not yet seen": [
    [condition('Installed', 'True', 1), condition('Healthy', 'True', 1)],
    'Progressing',
  ],
  "Crossplane 1.14's": [[condition('Installed', 'True'), condition('Healthy', 'True')], 'Healthy', 'current'],
  new: [[], 'Progressing'],
};

describe("Argo CD's health checks", () => {
  const { data } = yaml.load(readFileSync('examples/argocd/argocd-cm.yaml', 'utf8'));
  const toLua = (value) =>
    typeof value === 'object'
      ? `{${Object.entries(value).map(([key, item]) => `${Array.isArray(value) ? '' : `${key}=`}${toLua(item)}`)}}`
      : (JSON.stringify(value) ?? 'nil');
  /** As in Argo CD, the script gets the base functions and no string library. */
  async function judge(kind: string, object: object): Promise<string> {
    const script = data[`resource.customizations.health.pkg.crossplane.io_${kind}`];
    const stdin = `string = nil; obj = ${toLua(object)}; print((function()\n${script}\nend)().status)`;
    const { stdout, stderr } = await run(await tool('lua'), ['-'], { stdin });
    return stdout.trim() || stderr;
  }

  for (const [what, [conditions, verdict]] of Object.entries(PROVIDERS)) {
    it(`call a Provider that is ${what} ${verdict}`, async () => {
      const status = conditions.length > 0 ? { conditions } : undefined;
      expect(await judge('Provider', { metadata: { generation: 2 }, status })).to.equal(verdict);
    });
  }

  for (const [what, desiredState, conditions, verdict] of [
    [
      'handed over',
      'Active',
      [PAUSED, condition('RevisionHealthy', 'True'), condition('RuntimeHealthy', 'True')],
      'Healthy',
    ],
    ['starting', 'Active', [condition('RevisionHealthy', 'True'), condition('RuntimeHealthy', 'False')], 'Progressing'],
    ['staged', 'Inactive', [PAUSED], 'Healthy'],
    ['new', 'Active', undefined, 'Progressing'],
  ]) {
    it(`call a revision that is ${what} ${verdict}`, async () => {
      expect(await judge('ProviderRevision', { spec: { desiredState }, status: { conditions } })).to.equal(verdict);
    });
  }
});

describe("Flux's health checks", () => {
  const [expressions] = yaml.load(readFileSync('examples/flux/health-checks.yaml', 'utf8')).spec.healthCheckExprs;
  const NAME = 'verdicts.flux.example.org';
  let box: TestSandbox;

  // A validation rule refuses an object for which an expression is true, and names that expression.
  before(async () => {
    box = await startTestSandbox();
    const text = { type: 'string', maxLength: 20 };
    const object = (properties) => ({ type: 'object', properties });
    const items = object({ type: text, status: text, reason: text, observedGeneration: { type: 'integer' } });
    const spec = {
      ...object({
        meta: object({ generation: { type: 'integer' } }),
        status: object({ conditions: { type: 'array', maxItems: 9, items } }),
      }),
      'x-kubernetes-validations': ['current', 'failed'].map((name) => ({
        rule: `!(${expressions[name].replaceAll('status.conditions', 'self.status.conditions').replaceAll('metadata.', 'self.meta.')})`,
        message: `verdict ${name}`,
      })),
    };
    await box.kube.objects(CRDS).create(crd(NAME, { schema: object({ spec }) }));
    await until('the kind', () => box.kube.objects(resourceNamed(NAME)).list());
  });
  after(() => box.stop());

  for (const [what, [conditions, , verdict]] of Object.entries(PROVIDERS)) {
    it(`call a Provider that is ${what} ${verdict ?? 'in progress'}`, async () => {
      const { group, version, kind } = resourceNamed(NAME);
      const spec = { meta: { generation: 2 }, status: { conditions } };
      const answer = await box.kube
        .objects(resourceNamed(NAME))
        .create({ apiVersion: `${group}/${version}`, kind, metadata: { name: 'a' }, spec }, { dryRun: true })
        .then(
          () => undefined,
          ({ message }) => /verdict (\w+)$/.exec(message)?.[1] ?? message,
        );
      expect(answer).to.equal(verdict);
    });
  }
});
