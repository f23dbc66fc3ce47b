import { expect } from 'chai';
import { referenceTo } from '../../../apis/kubernetes.ts';
import { DIGEST, PROTECTION_FINALIZER } from '../../../apis/metadata.ts';
import { podTemplate, revisionOf, runtimeConfig, settingsOf } from '../../../test/support/runtime.ts';
import { crdOf, entryOf, lockOf, providerOf, stateWith } from '../../../test/support/state.ts';
import { renderDeployment, nextService } from '../../model/runtime/deployment.ts';
import { describeDiagnoses } from './diagnosis.ts';
import { duplicateFindings } from './duplicates.ts';
import { legacyFindings } from './legacy.ts';
import { lockFindings } from './lock.ts';
import { unlistedCrdFindings } from './object-refs.ts';
import { terminatingCrdFindings, uncontrolledCrdFindings, danglingControllerFindings } from './ownership.ts';
import { permissionFindings, listAccessChecks } from './permissions.ts';
import { conversionWebhookFindings } from './webhooks.ts';

const GOING = { deletionTimestamp: '2025-01-01T00:00:00Z' };
const KIND = 'things.s3.io';
const [s3, first] = [providerOf('s3'), revisionOf('s3')];
const deploymentFor = (revision, spec?) => renderDeployment(settingsOf(revision, spec), 'ns');
const gist = (findings) =>
  findings.map(({ code, severity, repair }) => `${severity} ${code}${repair ? ' repair' : ''}`);

describe('doctor: the Lock', () => {
  const staged = (number) => revisionOf('s3', { number, spec: { desiredState: '' } });
  const skipping = revisionOf('s3', { spec: { skipDependencyResolution: true } });
  const needy = { ...entryOf(first), dependencies: [{ package: 'r.example.com/acme/config', constraints: '*' }] };
  const [STALE, TWICE] = ['problem StaleLockEntry repair', 'problem DuplicateLockEntry repair'];
  const rewrites = {
    'a vanished revision': [[], [entryOf(first)], STALE, []],
    'an Inactive one': [[revisionOf('s3', { spec: { desiredState: 'Inactive' } })], [entryOf(first)], STALE, []],
    'one that is being deleted': [[revisionOf('s3', { metadata: GOING })], [entryOf(first)], STALE, []],
    'one that skips resolution': [[skipping], [needy], STALE, [entryOf(first)]],
    'a repeated entry': [[first], [entryOf(first), entryOf(first)], TWICE, [entryOf(first)]],
  };
  for (const [name, [revisions, entries, expected, left]] of Object.entries(rewrites)) {
    it(`is rewritten for ${name}, and keeps a Function's entry`, () => {
      const fn = { name: 'fn-1', type: 'Function', source: 'r.example.com/acme/fn', version: 'v1', dependencies: [] };
      const findings = lockFindings(stateWith({ revisions, lock: lockOf(fn, ...entries) }));
      expect(gist(findings)).to.eql([expected]);
      expect(findings[0].repair.patches[0].patch).to.eql({ packages: [fn, ...left] });
    });
  }

  const repeats = {
    'one entry': [[first], []],
    'a staged upgrade': [[first, staged(2)], ['warning DuplicateLockEntry']],
    'a staged revision that was superseded': [[staged(1), staged(2)], [TWICE]],
    'two packages': [
      [first, revisionOf('twin', { spec: { image: first.spec.image } })],
      ['problem DuplicateLockEntry'],
    ],
  };
  for (const [name, [revisions, expected]] of Object.entries(repeats)) {
    it(`judges a source with ${name}`, () => {
      const findings = lockFindings(stateWith({ revisions, lock: lockOf(...revisions.map(entryOf)) }));
      expect(gist(findings)).to.eql(expected);
      for (const { object } of findings.flatMap(({ repair }) => repair?.patches ?? []))
        expect(object).to.equal(revisions[0]);
    });
  }
});

describe('doctor: duplicates', () => {
  const FAMILY = 'provider-family-acme';
  const EXTRA = `acme-${FAMILY}`;
  const image = (host = 'r.example.com') => `${host}/acme/${FAMILY}:v1`;
  const alias = {
    kind: 'PackageAlias',
    metadata: { name: 'a' },
    spec: { prefixes: ['r.example.com/acme', 'm.example.com/acme'] },
  };

  function findingsFor({
    entries = {},
    host = 'r.example.com',
    aliases = [],
    staged = true,
    managers = ['crossplane'],
  }) {
    const managedFields = managers.map((manager) => ({ manager, fieldsV1: { 'f:spec': {} } }));
    const lock = lockOf({
      ...entryOf(first),
      dependencies: [{ package: `r.example.com/acme/${FAMILY}`, constraints: '*' }],
    });
    const extra = providerOf(EXTRA, { metadata: { ...entries, managedFields }, spec: { package: image() } });
    const kept = providerOf('config', { spec: { package: image(host) } });
    const revisions = [
      revisionOf(EXTRA, { family: FAMILY, spec: { image: image() } }),
      revisionOf('config', { family: FAMILY, spec: { image: image(host), desiredState: '' } }),
    ].slice(0, staged ? 2 : 1);
    const crds = [crdOf('providerconfigs.acme.io', revisions[0], extra)];
    return duplicateFindings(stateWith({ packages: [extra, kept, s3], revisions, first, lock, crds, aliases }));
  }

  const table = {
    'a dependency beside a declared one': [{}, true],
    'one that kubectl applied': [
      { entries: { annotations: { 'kubectl.kubernetes.io/last-applied-configuration': '{}' } } },
      false,
    ],
    'one that Argo CD applies too': [{ managers: ['crossplane', 'argocd-controller'] }, false],
    'one that Helm installed under the default dependency name': [{ managers: ['helm'] }, false],
    'a declared one with no revision yet': [{ staged: false }, false],
    'two publishers': [{ host: 'm.example.com' }, false],
    'an alias, which Crossplane does not know': [{ host: 'm.example.com', aliases: [alias] }, false],
    'an alias under xfam': [
      { host: 'm.example.com', aliases: [alias], entries: { finalizers: [PROTECTION_FINALIZER] } },
      true,
    ],
  };
  for (const [name, [options, deletes]] of Object.entries(table)) {
    it(`${deletes ? 'deletes' : 'only reports'} a second config provider: ${name}`, () => {
      const found = findingsFor(options).map(({ code, repair }) => [code, repair?.deleteProvider]);
      expect(found).to.eql([['DuplicateConfigProvider', deletes ? EXTRA : undefined]]);
    });
  }

  it('adds the successor without taking control', () => {
    const { ownerReferences } = findingsFor({})[0].repair.patches[0].patch.metadata;
    expect(ownerReferences.map(({ name }) => name)).to.eql([`${EXTRA}-1`, EXTRA, 'config', 'config-1']);
    expect(ownerReferences.filter(({ controller }) => controller)).to.have.length(1);
  });
});

describe('doctor: ownership', () => {
  it('takes only vanished owners off a CRD', () => {
    const crds = [crdOf(KIND, revisionOf('gone'), providerOf('gone'), s3), crdOf('others.s3.io', first)];
    const findings = danglingControllerFindings(stateWith({ packages: [s3], revisions: [first], crds }));
    expect(findings.flatMap(({ repair }) => repair.patches.map(({ patch }) => patch))).to.eql([
      { metadata: { ownerReferences: [referenceTo(s3, false)] } },
    ]);
  });

  const failing = {
    conditions: [{ type: 'RevisionHealthy', status: 'False', reason: 'x', message: 'no room', lastTransitionTime: '' }],
  };
  const uncontrolled = {
    'left by its Provider': [[], [], 1, 'problem', 'left them behind'],
    'whose objects cannot be counted': [[], [], { unknown: 'forbidden' }, 'problem', 'left them behind'],
    'of a staged Provider': [[s3], [revisionOf('s3', { spec: { desiredState: '' } })], 1, 'problem', 'staged'],
    'of an unhealthy one': [[s3], [revisionOf('s3', { status: failing })], 1, 'problem', 'no room'],
    'dropped by an upgrade, and empty': [[s3], [first], 0, 'note', 'no longer contains'],
  };
  for (const [name, [packages, revisions, objects, severity, words]] of Object.entries(uncontrolled)) {
    it(`explains a CRD ${name}`, () => {
      const crds = [crdOf(KIND, undefined, ...packages), crdOf('certificates.other.io')];
      const findings = uncontrolledCrdFindings(
        stateWith({ packages, revisions, crds }),
        new Set([KIND]),
        new Map([[KIND, objects]]),
      );
      expect(gist(findings)).to.eql([`${severity} NoController`]);
      expect(findings[0].cause).to.contain(words);
    });
  }

  for (const [objects, severity] of [
    [0, 'warning'],
    [3, 'problem'],
    [{ unknown: 'x' }, 'problem'],
  ]) {
    it(`calls a terminating CRD with ${JSON.stringify(objects)} objects a ${severity}`, () => {
      const findings = terminatingCrdFindings([{ metadata: { name: KIND, ...GOING } }], new Map([[KIND, objects]]));
      expect(gist(findings)).to.eql([`${severity} TerminatingCrd`]);
    });
  }

  it('lists again what a revision controls, and nothing that it only owns', () => {
    const crds = [crdOf(KIND, first), crdOf('olds.s3.io', undefined, first)];
    const [{ repair }] = unlistedCrdFindings(stateWith({ revisions: [first], crds }));
    expect(repair.patches[0].patch.status.objectRefs.map(({ name }) => name)).to.eql([KIND]);
  });
});

describe('doctor: permissions', () => {
  const member = revisionOf('s3', { family: 'fam' });
  const stateBeside = (org) => {
    const config = revisionOf('fam', { family: 'fam', spec: { image: `r.example.com/${org}/fam:v1` } });
    const crds = [
      crdOf(KIND, member),
      crdOf('providerconfigs.io.io', config),
      crdOf('providerconfigusages.io.io', config),
    ];
    const deployments = [deploymentFor(member, podTemplate({ serviceAccountName: 'irsa' }))];
    return stateWith({ revisions: [member, config], crds, deployments });
  };

  it("asks for the account that runs, about its own kinds and the family's config", () => {
    const checks = listAccessChecks(stateBeside('acme')).map(
      ({ account, verb, resource }) => `${account} ${verb} ${resource}`,
    );
    expect(checks).to.include.members([
      `irsa watch ${KIND}`,
      'irsa watch providerconfigs.io.io',
      'irsa create providerconfigusages.io.io',
      'irsa get secrets',
    ]);
  });

  for (const [org, words] of [
    ['acme', 'No RBAC manager'],
    ['other', 'PackageAlias'],
  ]) {
    it(`blames "${words}" when the config provider is published by ${org}`, () => {
      const state = stateBeside(org);
      expect(
        permissionFindings(
          state,
          listAccessChecks(state).filter(({ shared }) => shared),
        )[0].cause,
      ).to.contain(words);
    });
  }
});

describe('doctor: conversion webhooks', () => {
  const services = [nextService(undefined, settingsOf(first), s3)];
  const [down, up] = [0, 1].map((availableReplicas) => [{ ...deploymentFor(first), status: { availableReplicas } }]);
  const [failure, tried] = [{ failure: 'x509' }, 'A conversion was tried: x509'];
  const table = {
    'no Service': [{}, failure, `problem: Its Service, ns/s3, does not exist. ${tried}`],
    'no Deployment': [
      { services },
      failure,
      `problem: No Deployment matches the selector of its Service, ns/s3. ${tried}`,
    ],
    'no pod and no objects': [
      { services, deployments: down },
      'untried',
      'warning: Deployment s3-1 has no available pod. No object could be read to try it on.',
    ],
    'a pod and no objects': [{ services, deployments: up }, 'untried'],
    'an endpoint of an external runtime': [{ ready: new Set(['s3']) }, 'untried'],
    'a pod that does not convert': [{ services, deployments: up }, failure, `problem: ${tried}`],
    'no pod to be seen, that converts': [{}, 'works'],
  };
  for (const [name, [backends, result, ...expected]] of Object.entries(table)) {
    it(`judges one with ${name}`, () => {
      const all = { namespace: 'ns', services: [], deployments: [], ready: new Set<string>(), ...backends };
      const findings = conversionWebhookFindings([{ crd: KIND, service: 'ns/s3', result }], all);
      expect(findings.map(({ severity, cause }) => `${severity}: ${cause}`)).to.eql(expected);
    });
  }
});

describe('doctor: what only Crossplane 1 reads', () => {
  const running = (image) => podTemplate({ containers: [{ name: 'package-runtime', image }] });
  const requests = { ...first, status: { permissionRequests: [{}] } };
  const table = {
    'an ordinary pod': [first, first.spec.image, {}, []],
    'a pod that a webhook moved to a mirror': [first, 'm.example.com/hub/s3:v1', {}, []],
    "a controller's own image": [first, 'r.example.com/acme/s3-controller:v1', {}, ['warning LegacyController']],
    'that image from a runtime config': [first, 'r.example.com/a/debug:v1', running('r.example.com/a/debug:v1'), []],
    'permission requests': [requests, first.spec.image, {}, ['warning LegacyController']],
    'a revision that xfam has read': [
      revisionOf('s3', { metadata: { annotations: { [DIGEST]: 'x' } } }),
      'r.example.com/a/b:v1',
      {},
      [],
    ],
  };
  for (const [name, [revision, image, config, expected]] of Object.entries(table)) {
    it(`judges ${name}`, () => {
      const [deployments, runtimeConfigs] = [
        [deploymentFor(first, running(image))],
        [runtimeConfig('default', config)],
      ];
      const state = stateWith({ packages: [s3], revisions: [revision], deployments, runtimeConfigs });
      expect(gist(legacyFindings(state, new Map()))).to.eql(expected);
    });
  }

  it('guesses no registry where no pod shows it', () => {
    const state = stateWith({ packages: [providerOf('s3', { spec: { package: 'acme/s3:v1' } })] });
    expect(gist(legacyFindings(state, new Map()))).to.eql(['warning MissingRegistry']);
  });

  it('overwrites no runtime config that bears the name of the ControllerConfig', () => {
    const config = { metadata: { name: 'tuning' }, spec: { args: ['--debug'] } };
    const state = stateWith({ packages: [s3], runtimeConfigs: [runtimeConfig('tuning')] });
    const [{ repair }] = legacyFindings(state, new Map([['s3', { name: 'tuning', config }]]));
    expect(repair.create.metadata.name).to.equal('tuning-converted');
  });
});

describe('doctor: text', () => {
  it('gives the cause and the remedy, and counts', () => {
    const finding = {
      code: 'StaleLockEntry',
      severity: 'problem',
      summary: 'A.',
      cause: 'B.',
      remedy: 'C.',
      repair: { patches: [] },
    } as const;
    expect(describeDiagnoses([finding], 80).split('\n')).to.eql([
      'problem: StaleLockEntry',
      '  A.',
      '  Cause:  B.',
      '  Remedy: C. (--fix does this.)',
      '',
      '1 problem, 0 warnings. --fix can repair 1.',
    ]);
  });
});
