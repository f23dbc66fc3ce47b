import { expect } from 'chai';
import { CRD, MRD, XRDS } from '../../../apis/installed.ts';
import { referenceTo, type KubeObject, type StringMap } from '../../../apis/kubernetes.ts';
import {
  DIGEST,
  FALLBACK,
  FAMILY_LABEL,
  MEMBER_LABEL,
  OWNER_LABEL,
  PACKAGE_LABEL,
  RECORDED_META,
  TRIAL,
} from '../../../apis/metadata.ts';
import { Provider } from '../../../apis/package.ts';
import { ProviderRevision } from '../../../apis/revision.ts';
import { stateWith } from '../../../test/support/state.ts';
import { buildReport } from '../../model/report/report.ts';
import { automaticPackage } from '../../model/solver/installations.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { packageHealthFromStatus } from '../../model/state/health.ts';
import { renderPackage, renderStatus, arrangeAsTree } from './render.ts';
import fc from 'fast-check';

const API = 'pkg.crossplane.io/v1';
const PASSED_TRIAL = JSON.stringify({
  baseline: { takenAt: '', synced: 0, crds: [], failing: [], moreFailing: 0 },
  passedAt: '2030-01-01T00:00:00Z',
});
const ANCHOR = { apiVersion: 'v1', kind: 'Namespace', name: 'kube-system', uid: 'anchor' };

const condition = (type: string, status: string, reason: string, message?: string, observedGeneration = 2) => {
  return { type, status, reason, message, observedGeneration, lastTransitionTime: '2030-01-01T00:00:00Z' };
};
const AVAILABLE = [condition('Ready', 'True', 'Available')];

interface Sketch {
  readonly runs?: string;
  readonly wants?: string;
  readonly org?: string;
  readonly repository?: string;
  readonly family?: string;
  readonly needs?: readonly string[];
  readonly hasRun?: boolean;
  readonly automatic?: boolean;
  readonly labels?: StringMap;
  readonly conditions?: readonly object[];
  readonly runtime?: readonly object[];
}

function installed(name: string, sketch: Sketch = {}) {
  const { runs = 'v1.0.0', wants = runs, org = 'acme', family = 'config', needs = [], conditions = AVAILABLE } = sketch;
  const source = `r.io/${org}/${sketch.repository ?? name}`;
  const reference = `${source}:${wants}`;
  const base = automaticPackage({ kind: 'Provider', name, reference, pullSecrets: [] });
  const metadata = { ...(sketch.automatic && base.metadata), name, generation: 2, labels: sketch.labels };
  const dependencies = needs.map((need) => ({
    kind: 'Provider',
    package: `r.io/acme/${need}`,
    constraint: '>=v1.0.0',
  }));
  const annotations = {
    [DIGEST]: 'sha256:1',
    [RECORDED_META]: JSON.stringify({ dependencies, capabilities: [] }),
    ...(sketch.hasRun && { [TRIAL]: PASSED_TRIAL }),
  };
  const labels = { [PACKAGE_LABEL]: name, [FAMILY_LABEL]: family };
  const revision = ProviderRevision.parse({
    apiVersion: API,
    kind: 'ProviderRevision',
    metadata: { name: `${name}-1`, uid: `${name}-1`, labels, annotations, ownerReferences: [ANCHOR] },
    spec: { image: `${source}:${runs}`, desiredState: 'Active', revision: 1 },
    status: { conditions: sketch.runtime },
  });
  return { pkg: Provider.parse({ ...base, metadata, status: { conditions } }), revision };
}

function crd(name: string, revision?: string, labels?: StringMap): KubeObject {
  const owner = { apiVersion: API, kind: 'ProviderRevision', name: '', uid: revision ?? '', controller: true };
  return { apiVersion: 'v1', kind: CRD, metadata: { name, labels, ownerReferences: revision ? [owner] : [] } };
}

function stateOf(all: readonly ReturnType<typeof installed>[], rest = {}): ClusterState {
  return stateWith({ packages: all.map(({ pkg }) => pkg), revisions: all.map(({ revision }) => revision), ...rest });
}

describe('xfam status', () => {
  const held = [condition('Ready', 'False', 'UpgradeHeld', 'spec.size is removed.')];
  const stopped = [condition('RuntimeHealthy', 'False', 'Unhealthy', 'Stopped. To start it again: xfam resume s3')];
  const state = stateOf(
    [
      installed('s3', { needs: ['config'], wants: 'v2.0.0', conditions: held, runtime: stopped, hasRun: true }),
      installed('eks', { needs: ['config', 'ec2'], runs: 'v1.1.0', labels: { [MEMBER_LABEL]: 'aws' } }),
      installed('ec2', { needs: ['config'], automatic: true }),
      installed('config', { automatic: true }),
      installed('fork', { org: 'other' }),
      installed('lib', { family: '', automatic: true }),
    ],
    {
      family: { kind: 'ProviderFamily', metadata: { name: 'aws' }, spec: {}, status: { conditions: AVAILABLE } },
      crds: [
        crd('buckets', 's3-1'),
        crd('objects', 's3-1'),
        crd('users', undefined, { [OWNER_LABEL]: 'gone' }),
        crd('own'),
      ],
    },
  );
  const report = buildReport(state, {
    budget: 5,
    usage: new Map(Object.entries({ buckets: 1, objects: { unknown: '403' } })),
  });

  it('shows the tree, then what needs attention, then warnings', () => {
    const [tree, totals, problem, warnings] = renderStatus(report, 80).split('\n\n');
    expect(tree?.split('\n')).to.eql([
      'PACKAGE       VERSION             STATE        CRDS  USED  WHY',
      'config (r.io/acme)',
      '└─ config     v1.0.0              Healthy      0     0     dependency',
      '   ├─ ec2     v1.0.0              Healthy      0     0     dependency',
      '   │  └─ eks  v1.1.0              Healthy      0     0     family aws',
      '   └─ s3      v1.0.0, not v2.0.0  UpgradeHeld  2     1+?   declared',
      'config (r.io/other)',
      '└─ fork       v1.0.0              Healthy      0     0     declared',
      'Other providers',
      '└─ lib        v1.0.0              Healthy      0     0     unneeded',
    ]);
    expect(totals).to.equal('6 packages, 5 healthy. 2 CRDs, 1 in use; the cluster has 4 of a budget of 5.');
    expect(problem).to.match(
      /^s3: UpgradeHeld\n  spec.size is removed.\n  Next: To go back, set spec.package to r.io\/acme\/s3:v1.0.0\./,
    );
    expect(warnings).to.match(
      /- fork: .*PackageAlias.*- s3: Stopped.*near its budget.*skew.*v1.1.0 \(eks\).*- lib .*left users/s,
    );
    expect(report.notices.map(({ code }) => code)).to.eql(['CrdBudget', 'VersionSkew', 'Unneeded', 'Orphaned']);
  });

  it('counts the resources that are not Synced, and quotes their commonest error', () => {
    const resources = new Map([['Provider/s3', { synced: 117, notSynced: 3, commonestError: 'no such Secret' }]]);
    const text = renderStatus(buildReport(state, { resources }), 200);
    expect(text).to.match(/USED +NOT SYNCED +WHY\n.* s3 .* 3\/120 +declared/s);
    expect(text).to.contain('- s3: 3 of its 120 resources are not Synced, most often with "no such Secret".');
  });

  it('names the last good revision of a package whose new one is failing', () => {
    const { pkg, revision } = installed('s3', {
      runs: 'v2.0.0',
      conditions: [condition('Ready', 'False', 'UpgradeFailed', 'It crashes.')],
    });
    revision.metadata.annotations[FALLBACK] = 's3-0';
    const spec = { image: 'r.io/acme/s3:v1.0.0', desiredState: 'Inactive', revision: 0 };
    const previous = { ...revision, metadata: { name: 's3-0', labels: revision.metadata.labels }, spec };
    const text = renderStatus(buildReport(stateWith({ pkg, revision, previous }, { manager: 'xfam' })), 200);
    expect(text).to.contain('  Last good: v1.0.0 (revision s3-0)');
  });

  for (const [reason, shown] of [
    ['AwaitingActivation', 'Idle'],
    ['Asleep', 'Asleep'],
  ]) {
    it(`shows a provider that has no pod on purpose as ${shown}`, () => {
      const dormant = installed('s3', { conditions: [...AVAILABLE, condition('RuntimeActive', 'False', reason)] });
      expect(renderStatus(buildReport(stateOf([dormant])), 80)).to.match(new RegExp(`s3 +v1.0.0 +${shown} `));
    });
  }

  const failing = (reason) => [condition('Ready', 'False', reason, 'The cause.')];
  const member = { labels: { [MEMBER_LABEL]: 'aws' }, hasRun: true };
  const familyOf = (conditions, metadata = {}) => ({
    kind: 'ProviderFamily',
    metadata: { name: 'aws', ...metadata },
    spec: { version: 'v2.0.0' },
    status: { conditions },
  });
  for (const [reason, sketch, advice] of [
    ['RolledBack', { hasRun: true, wants: 'v2.0.0' }, /^To go back, set spec.package to r.io\/acme\/s3:v1.0.0\./],
    [
      'RolloutHalted',
      { ...member, wants: 'v2.0.0' },
      /^To go back, set spec.version of ProviderFamily aws to v1.0.0\./,
    ],
    ['UpgradeHeld', { hasRun: true }, /^Its version has not changed. Correct DeploymentRuntimeConfig default/],
    ['RuntimeUnavailable', { hasRun: true }, /^This version has run before/],
    ['RuntimeUnavailable', {}, /^Read the pod's events and log, and check its runtime config.$/],
  ]) {
    it(`advises ${advice.source} for ${reason}`, () => {
      const objects = { ...installed('s3', { ...sketch, conditions: failing(reason) }), family: familyOf(AVAILABLE) };
      expect(buildReport(stateWith(objects, { manager: 'xfam' })).packages[0].next).to.match(advice);
    });
  }

  it('says that a crashing release goes back by itself, only while a manager would do that', () => {
    const { pkg, revision: old } = installed('s3', { wants: 'v2.0.0', conditions: failing('RuntimeUnavailable') });
    const annotations = { ...old.metadata.annotations, [FALLBACK]: old.metadata.name };
    const revisions = [
      { ...old, spec: { ...old.spec, desiredState: 'Inactive' } },
      {
        ...old,
        metadata: { ...old.metadata, name: 's3-2', uid: 's3-2', annotations },
        spec: { ...old.spec, image: pkg.spec.package, revision: 2 },
      },
    ];
    const next = (xfam) => buildReport(stateWith({ pkg, revisions }, { manager: 'xfam', xfam })).packages[0].next;
    expect(next({ gates: { AutomaticRollback: true } })).to.contain('xfam goes back by itself');
    for (const xfam of [undefined, { gates: { AutomaticRollback: false } }]) expect(next(xfam)).to.match(/^To go back/);
  });

  it('names the version that the members of a held family run', () => {
    const { notices } = buildReport(stateOf([installed('s3', member)], { family: familyOf(failing('UpgradeHeld')) }));
    expect(notices[0].message).to.contain('set spec.version to v1.0.0');
  });

  it('lists a sound rollout apart from the warnings, and its canary as installing once it has moved', () => {
    const canary = installed('s3', { ...member, conditions: failing('WaitingForRollout') });
    const text = renderStatus(buildReport(stateOf([canary], { family: familyOf(failing('RollingOut')) })), 200);
    expect(text)
      .to.match(/s3 +v1.0.0 +Installing .*In progress:\n- ProviderFamily aws/s)
      .and.not.contain('Warnings');
  });

  it("counts the CRDs of a Configuration's XRDs", () => {
    const { pkg, revision } = installed('platform');
    const configuration = [
      { ...pkg, kind: 'Configuration' },
      { ...revision, kind: 'ConfigurationRevision' },
    ];
    const ownedBy = (owner) => [referenceTo(owner, true)];
    const xrd = {
      kind: XRDS.kind,
      metadata: { name: 'caches', uid: 'xrd', ownerReferences: ownedBy(configuration[1]) },
    };
    const composite = { kind: CRD, metadata: { name: 'caches', ownerReferences: ownedBy(xrd) } };
    expect(buildReport(stateWith({ configuration, xrd, composite })).packages[0].crds).to.eql({ installed: 1 });
  });

  it('does not show the member of a deleted family as healthy', () => {
    const family = familyOf(AVAILABLE, { deletionTimestamp: '2030-01-01T00:00:00Z' });
    const text = renderStatus(buildReport(stateOf([installed('s3', member)], { family })), 200);
    expect(text).to.match(/s3 +v1.0.0 +DeletionWaiting .*0 healthy.*Next: If this was a mistake/s);
  });

  it('says why a package is installed', () => {
    const text = report.packages.filter(({ name }) => name === 'ec2').map((entry) => renderPackage(entry, 80));
    expect(text.join()).to.match(
      /came as a dependency\.\n +Needed by: Provider\/eks \(>=v1.0.0\)\n +Needs: +Provider\/config/,
    );
  });

  it('takes a dependency for unneeded when only unneeded ones need it', () => {
    const chain = [installed('a', { automatic: true, needs: ['b'] }), installed('b', { automatic: true })];
    expect(buildReport(stateOf(chain)).packages.map(({ unneeded }) => unneeded)).to.eql([true, true]);
  });

  it("reads Crossplane's state: dependencies from the Lock, and CRDs through their MRDs", () => {
    const foreign = ({ pkg, revision }: ReturnType<typeof installed>) => ({
      pkg: {
        ...pkg,
        metadata: { ...pkg.metadata, managedFields: [{ manager: 'crossplane', fieldsV1: { 'f:spec': {} } }] },
      },
      revision: { ...revision, metadata: { ...revision.metadata, annotations: {}, ownerReferences: [] } },
    });
    const entry = {
      name: 's3-1',
      source: '',
      version: '',
      dependencies: [{ package: 'r.io/acme/config', constraints: '*' }],
    };
    const lock = { apiVersion: '', kind: 'Lock' as const, metadata: { name: 'lock' }, packages: [entry] };
    const mrds = ['buckets', 'inactive'].map((name) => ({
      kind: MRD,
      metadata: { ...crd(name, 's3-1').metadata, uid: name },
    }));
    const rest = {
      lock,
      mrds,
      crds: [{ kind: CRD, metadata: { name: 'buckets', ownerReferences: [referenceTo(mrds[0])] } }],
    };
    const [config, s3] = buildReport(
      stateOf([installed('s3'), installed('acme-config', { repository: 'config' })].map(foreign), rest),
    ).packages;
    expect(config).to.deep.include({ origin: 'dependency', neededBy: [{ key: 'Provider/s3', constraint: '*' }] });
    expect(s3).to.deep.include({ origin: 'declared', version: 'v1.0.0', crds: { installed: 1 } });
  });

  const active = condition('Installed', 'True', 'ActivePackageRevision');
  const [well, unwell] = [condition('Healthy', 'True', ''), condition('Healthy', 'False', '', 'why')];
  const crashing = [condition('RevisionHealthy', 'True', ''), condition('RuntimeHealthy', 'False', '')];
  const states: [string, Sketch][] = [
    ['Pending', { conditions: [] }],
    ['Pending', { conditions: [condition('Ready', 'True', 'Available', '', 1)] }],
    ['Available', { conditions: [active, well], runtime: [condition('RevisionHealthy', 'True', '')] }],
    ['Staged', { conditions: [condition('Installed', 'False', 'InactivePackageRevision'), well] }],
    ['PackageUnavailable', { conditions: [condition('Installed', 'False', 'UnpackingPackage', '404')] }],
    ['RuntimeUnavailable', { conditions: [active, unwell], runtime: crashing }],
    ['Unhealthy', { conditions: [...AVAILABLE, active, unwell], runtime: [condition('RevisionHealthy', 'False', '')] }],
  ];
  for (const [expected, sketch] of states) {
    it(`finds ${expected} with no current Ready condition, and a next step unless all is well`, () => {
      const { pkg, revision } = installed('s3', sketch);
      const health = packageHealthFromStatus(pkg, stateWith({ pkg, revision }));
      expect([health.state, Boolean(health.next)]).to.eql([expected, expected !== 'Available']);
    });
  }

  it('shows every package once, whatever depends on what', () => {
    const graphs = fc.array(fc.array(fc.nat(7), { maxLength: 3 }), { maxLength: 8 });
    const property = fc.property(graphs, (graph) => {
      const all = graph.map((needs, at) => installed(`p${at}`, { needs: needs.map((need) => `p${need}`) }));
      const { packages } = buildReport(stateOf(all));
      expect(arrangeAsTree(packages).map(({ entry }) => entry)).to.have.members([...packages]);
    });
    fc.assert(property, { seed: 9, numRuns: 100 });
  });
});
