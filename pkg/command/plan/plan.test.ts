// Plans over states made by hand: where xfam and Crossplane differ, and what only a plan's side can get wrong.
import { expect } from 'chai';
import { PAUSED } from '../../../apis/metadata.ts';
import { provider, stream } from '../../../test/plan/manifests.ts';
import { repositoryOf } from '../../../test/support/catalog.ts';
import { MemorySource } from '../../../test/support/memory-source.ts';
import { revisionOf } from '../../../test/support/runtime.ts';
import { crdOf, providerOf, stateWith } from '../../../test/support/state.ts';
import { parseGates } from '../../controller/gates.ts';
import { parseDocuments } from '../../format/manifests/document.ts';
import { parseFiles } from '../../format/manifests/files.ts';
import { SignatureError } from '../../format/xpkg/signature/policy.ts';
import { versionLabel } from '../../model/solver/requirement.ts';
import { makePlan } from './plan.ts';
import { renderMarkdown } from './render/markdown.ts';
import { renderText } from './render/text.ts';
import { goalStatus } from './wait.ts';

const BUCKETS = 'buckets.s3.acme.io';
const image = (name) => repositoryOf(name);
const running = (name, fields = {}) =>
  revisionOf(name, { ...fields, spec: { image: image(`${name}:v1.0.0`), ...fields.spec } });
const installed = (name, spec = {}) => providerOf(name, { spec: { package: image(`${name}:v1.0.0`), ...spec } });
const upgrade = (name, spec) => provider(name, image(`${name}:v2.0.0`), spec);

async function planOf(files, objects, { manager = 'xfam', source = registry(), crossplane } = {}) {
  const declared = await parseFiles(parseDocuments('files', stream(files)));
  const options = { files: declared, set: 'default', namespace: 'ns', gates: parseGates(''), familyAccess: 'write' };
  const before = stateWith({ objects }, { manager, crossplane, assumesVersion: true });
  const { plan } = await makePlan({ before }, { ...options, openSource: async () => source });
  return [
    ...plan.packages.map(({ name, to, outcome }) => `${name}:${versionLabel(to.reference)} ${outcome}`),
    ...plan.notices.map(({ code }) => code),
  ];
}

function registry() {
  return new MemorySource()
    .publish('s3:v2.0.0', [BUCKETS])
    .publish('copy:v2.0.0', [BUCKETS])
    .publish('future:v2.0.0', [], {}, { crossplaneConstraint: '>=v9' })
    .publish('app:v2.0.0', [], { lib: '>=v2' })
    .publish('old:v2.0.0', [], { lib: '<v3' })
    .publish('lib:v2.0.0', [])
    .publish('lib:v3.0.0', []);
}

describe('a plan', () => {
  const s3 = [installed('s3'), running('s3')];
  const terminating = { ...crdOf(BUCKETS), metadata: { name: BUCKETS, deletionTimestamp: 'now' } };
  const pausedCandidate = revisionOf('s3', {
    number: 2,
    metadata: { annotations: { [PAUSED]: 'true' } },
    spec: { image: image('s3:v2.0.0'), desiredState: 'Inactive' },
  });
  const workload = {
    kind: 'Deployment',
    metadata: { name: 'web' },
    spec: { selector: { matchLabels: { app: 'web' } } },
  };
  const named = {
    apiVersion: 'pkg.crossplane.io/v1beta1',
    kind: 'DeploymentRuntimeConfig',
    metadata: { name: 'web' },
    spec: { deploymentTemplate: { metadata: { name: 'web' } } },
  };
  const lib = [installed('lib'), running('lib')];
  const cases = [
    [
      'goes on past an empty CRD that is terminating',
      [upgrade('s3')],
      [...s3, terminating],
      's3:v2.0.0 proceeds',
      's3:v2.0.0 proceeds',
    ],
    [
      'sees a paused candidate',
      [upgrade('s3')],
      [...s3, pausedCandidate],
      's3:v2.0.0 held,Paused',
      's3:v2.0.0 fails,Paused',
    ],
    [
      "sees a Deployment's name that is taken",
      [upgrade('s3', { runtimeConfigRef: { name: 'web' } })],
      [...s3, workload, named],
      's3:v2.0.0 held,RuntimeMisconfigured',
      's3:v2.0.0 proceeds,RuntimeMisconfigured',
    ],
    [
      'checks the version of Crossplane',
      [upgrade('future')],
      [],
      'future:v2.0.0 held,IncompatibleCrossplane',
      'future:v2.0.0 fails,IncompatibleCrossplane',
    ],
    [
      'lets one of two packages have a CRD',
      [upgrade('copy'), upgrade('s3')],
      [],
      'copy:v2.0.0 proceeds,s3:v2.0.0 held,OwnershipConflict',
      'copy:v2.0.0 proceeds,s3:v2.0.0 fails,OwnershipConflict',
    ],
    [
      'chooses a shared dependency',
      [upgrade('app'), upgrade('old')],
      [],
      'acme-lib:v2.0.0 proceeds,app:v2.0.0 proceeds,old:v2.0.0 proceeds',
      'acme-lib:v3.0.0 proceeds,app:v2.0.0 proceeds,old:v2.0.0 fails,DependencyConflict',
    ],
    [
      "leaves a user's dependency where it is",
      [upgrade('app')],
      lib,
      'app:v2.0.0 held,DependencyConflict',
      'app:v2.0.0 fails,DependencyConflict',
    ],
  ];
  for (const [title, files, objects, underXfam, underCrossplane] of cases) {
    it(`${title}, under either manager`, async () => {
      expect(String(await planOf(files, objects))).to.equal(underXfam);
      expect(String(await planOf(files, objects, { manager: 'crossplane' }))).to.equal(underCrossplane);
    });
  }

  for (const [annotation, name, expected] of [
    ['eks.amazonaws.com/role-arn', undefined, ['AccountRenamed']],
    ['iam.gke.io/gcp-service-account', undefined, ['AccountRenamed']],
    ['azure.workload.identity/client-id', undefined, ['AccountRenamed']],
    ['eks.amazonaws.com/role-arn', 'lasting', []],
    ['example.org/team', undefined, []],
  ]) {
    it(`${expected.length > 0 ? 'warns' : 'says nothing'} of an account with ${annotation} and ${name ?? 'no'} name`, async () => {
      const spec = { serviceAccountTemplate: { metadata: { name, annotations: { [annotation]: 'x' } } } };
      const config = { ...named, metadata: { name: 'default' }, spec };
      const planUnder = (manager) => planOf([upgrade('s3')], [...s3, config], { manager });
      expect(await planUnder('crossplane')).to.deep.equal(['s3:v2.0.0 proceeds', ...expected]);
      expect(await planUnder('xfam'), 'xfam keeps the name').to.deep.equal(['s3:v2.0.0 proceeds']);
    });
  }

  it('lets Crossplane upgrade a Provider that has a ControllerConfig', async () => {
    const legacy = { controllerConfigRef: { name: 'old' } };
    const planned = await planOf([upgrade('s3', legacy)], [installed('s3', legacy), running('s3')], {
      manager: 'crossplane',
    });
    expect(planned).to.deep.equal(['s3:v2.0.0 proceeds', 'OnlyCrossplane1']);
  });

  it("lets Crossplane 1 upgrade a Provider whose package is in Crossplane's default registry", async () => {
    const [host, ...path] = image('s3').split('/');
    const short = (tag) => `${path.join('/')}:${tag}`;
    const objects = [
      installed('s3', { package: short('v1.0.0') }),
      running('s3', { spec: { image: short('v1.0.0') } }),
    ];
    const crossplane = { version: 'v1.20.0', registry: host };
    const planned = await planOf([provider('s3', short('v2.0.0'))], objects, { manager: 'crossplane', crossplane });
    expect(planned).to.deep.equal(['s3:v2.0.0 proceeds', 'OnlyCrossplane1']);
  });

  async function plannedFor(files, objects, base) {
    const read = (manifests) => parseFiles(parseDocuments('files', stream(manifests)));
    const settings = { set: 'default', namespace: 'ns', gates: parseGates(''), familyAccess: 'write' };
    const request = { files: await read(files), base: base && (await read(base)), openSource: async () => registry() };
    return makePlan(
      { before: stateWith({ objects }, { manager: 'xfam', assumesVersion: true }) },
      { ...settings, ...request },
    );
  }

  it('shows no value of a variable or an argument, in any format', async () => {
    const config = (...containers) => ({
      ...named,
      spec: { deploymentTemplate: { spec: { selector: {}, template: { spec: { containers } } } } },
    });
    const container = (secret) => ({
      name: 'package-runtime',
      args: ['--debug', `--token=${secret}`, '--key', secret],
      command: ['sh', '-c', `login ${secret}`],
      env: [{ name: 'PASSWORD', value: secret }],
    });
    const live = config(container('live-secret'));
    for (const next of [config(container('new-secret')), config(), { ...named, spec: {} }]) {
      const { plan } = await plannedFor([next], [live]);
      for (const text of [JSON.stringify(plan), renderMarkdown(plan), renderText(plan, { width: 500, detail: [] })]) {
        expect(text).to.include('--token=(hidden)').and.not.include('-secret');
      }
    }
  });

  it('passes the revert of a prune, and says how to take the deletion back', async () => {
    const metadata = { deletionTimestamp: 'now', finalizers: ['xfam.dev/protect-objects'] };
    const deleted = providerOf('s3', { metadata, spec: { package: image('s3:v1.0.0') } });
    const { plan } = await plannedFor([provider('s3', image('s3:v1.0.0'))], [deleted, running('s3')], []);
    expect(plan.harmful).to.equal(false);
    expect(plan.notices[0].message).to.include('xfam.dev/undelete=true');
  });

  it('names what only the base has, even with no cluster to look it up in', async () => {
    const bucket = { apiVersion: 's3.acme.io/v1', kind: 'Bucket', metadata: { name: 'ledger' } };
    const { plan } = await plannedFor([], [], [bucket]);
    expect(plan.notices.map(({ message }) => message).join()).to.include('Bucket/ledger');
  });

  it('warns when a manifest loses the label that asks for xfam', async () => {
    const plain = provider('s3', image('s3:v1.0.0'));
    const labelled = { ...plain, metadata: { name: 's3', labels: { 'xfam.dev/managed': 'true' } } };
    const { plan } = await plannedFor([plain], s3, [labelled]);
    expect(plan.notices.map(({ code }) => code)).to.deep.equal(['LabelRemoved']);
  });

  it('tells a failed signature from a missing image', async () => {
    const source = { load: () => Promise.reject(new SignatureError('unsigned')) };
    expect(await planOf([upgrade('s3')], s3, { source })).to.deep.equal(['s3:v2.0.0 held', 'VerificationFailed']);
  });
});

describe('waiting for a plan', () => {
  const condition = (type, status, reason, observedGeneration = 2) => ({
    type,
    status,
    reason,
    observedGeneration,
    lastTransitionTime: '',
  });
  const cases = [
    ['an unhealthy package', condition('Ready', 'True', 'Available'), 'False', 'moving'],
    ['a healthy package whose spec has changed since', condition('Ready', 'True', 'Available', 1), 'True', 'done'],
  ];
  for (const [title, leftOver, healthy, stage] of cases) {
    it(`does not go by the Ready condition that xfam left on ${title}`, () => {
      const conditions = [
        leftOver,
        condition('Installed', 'True', 'ActivePackageRevision'),
        condition('Healthy', healthy, 'Any'),
      ];
      const pkg = providerOf('s3', { metadata: { generation: 2 }, status: { conditions } });
      const revision = revisionOf('s3', { status: { conditions: [condition('RevisionHealthy', healthy, 'Any')] } });
      const goal = { id: 'Provider/s3', state: 'healthy', reference: pkg.spec.package };
      expect(goalStatus(goal, stateWith({ pkg, revision })).stage).to.equal(stage);
    });
  }
});
