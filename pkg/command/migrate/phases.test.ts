import { expect } from 'chai';
import { revisionOf, runtimeConfig } from '../../../test/support/runtime.ts';
import { forwardSteps } from './forward.ts';
import { phaseManifests, findPhase, listPhases } from './phases.ts';
import { rollbackSteps } from './rollback.ts';

const written = (name, kind = 'Provider', metadata = {}) => ({ kind, metadata: { name, ...metadata }, spec: {} });

function migration(layers, more = {}) {
  const members = layers.flatMap((names, layer) => names.map((name) => ({ provider: written(name), layer })));
  return { monolith: { provider: written('aws') }, members, dependents: [], ...more };
}

const plain = migration([['config'], ['ec2', 's3']]);
const demanding = {
  ...plain,
  runtimeConfig: runtimeConfig('aws-family'),
  dependents: [{ package: written('platform', 'Configuration') }],
};
const namesOf = (list) => list.map(({ name }) => name).join(' ');

describe('the steps of a migration', () => {
  const cases = [
    ['a plain one', forwardSteps(plain, false), 'backup stage-0 stage-1 deactivate activate verify'],
    [
      'one with every extra',
      forwardSteps(demanding, true),
      'backup runtime-config stage-0 stage-1 detach deactivate activate verify delete-monolith',
    ],
    ['an early rollback', rollbackSteps(plain), 'restore-monolith activate-monolith delete-family restore-settings'],
    [
      'a rollback after activation',
      rollbackSteps({ ...plain, activated: true }),
      'restore-monolith deactivate-family activate-monolith delete-family restore-settings',
    ],
  ];
  // Records in clusters hold these names.
  for (const [name, steps, expected] of cases) it(`of ${name}`, () => expect(namesOf(steps)).to.equal(expected));
});

describe('GitOps phases', () => {
  const revisions = { monolith: revisionOf('aws'), members: [revisionOf('config'), revisionOf('s3')] };
  const filesOf = (whole, phase, more = {}) =>
    phaseManifests(findPhase(listPhases(whole), phase), whole, { ...revisions, ...more });
  const layouts = [
    [[['s3']], '1-services 2-deactivate 3-activate 4-finalize'],
    [[['config'], ['s3']], '1-config 2-services 3-deactivate 4-activate 5-finalize'],
    [[['config'], ['core'], ['ec2']], '1-config 2-dependencies 3-services 4-deactivate 5-activate 6-finalize'],
  ];
  for (const [layers, names] of layouts) {
    it(`stage ${layers.join(', then ')}`, () => expect(namesOf(listPhases(migration(layers)))).to.equal(names));
  }

  const contents = [
    ['1', 'aws=Manual aws-1=Active config=Manual config-1='],
    ['services', 'aws=Manual aws-1=Active config=Manual ec2=Manual s3=Manual config-1= s3-1='],
    ['services', 'aws=Manual aws-1=Inactive config=Manual ec2=Manual s3=Manual', { isHandedOver: true }],
    ['3-deactivate', 'aws=Manual aws-1=Inactive config=Manual ec2=Manual s3=Manual'],
    ['activate', 'aws=Manual aws-1=Inactive config=Automatic ec2=Automatic s3=Automatic'],
    ['finalize', 'config=Automatic ec2=Automatic s3=Automatic'],
  ];
  for (const [phase, expected, more] of contents) {
    it(`have ${expected} in phase ${phase}`, () => {
      const state = ({ metadata, spec }) => `${metadata.name}=${spec.revisionActivationPolicy ?? spec.desiredState}`;
      expect(
        Object.values(filesOf(plain, phase, more))
          .flat()
          .map(state)
          .join(' '),
      ).to.equal(expected);
    });
  }

  it('keep the runtime config and the detached dependents throughout', () => {
    for (const { name } of listPhases(demanding)) {
      const files = filesOf(demanding, name);
      expect(files['family.yaml']).to.deep.include(demanding.runtimeConfig);
      expect(files['dependents.yaml'][0].spec).to.deep.equal({ skipDependencyResolution: true });
    }
  });

  it("protect the monolith's CRDs from the prune, whatever its annotation said", () => {
    const annotations = { 'xfam.dev/on-delete': 'Delete', team: 'a' };
    const reckless = { ...plain, monolith: { provider: written('aws', 'Provider', { annotations }) } };
    const [monolith] = filesOf(reckless, 'activate')['monolith.yaml'];
    expect(monolith.metadata.annotations).to.deep.equal({ team: 'a' });
  });

  it('list themselves when an unknown one is asked for', () => {
    expect(() => findPhase(listPhases(plain), '9')).to.throw('There are 1-config, 2-services, 3-deactivate');
  });
});

describe('GitOps phases under a Crossplane that makes a revision for each generation', () => {
  const specs = (phase, runningMembers = [], isHandedOver = false) => {
    const revisions = { monolith: revisionOf('aws'), members: [], runningMembers, isHandedOver };
    const objects = Object.values(phaseManifests(findPhase(listPhases(plain), phase), plain, revisions)).flat();
    return Object.fromEntries(objects.map(({ metadata, spec }) => [metadata.name, spec]));
  };
  const [OFF, ON] = [
    { revisionActivationPolicy: 'Manual', skipDependencyResolution: true },
    { revisionActivationPolicy: 'Automatic' },
  ];

  it("leave the monolith's spec alone until it is to stop, and keep stopped revisions out of the Lock", () => {
    expect(specs('services')).to.eql({ aws: {}, config: OFF, ec2: OFF, s3: OFF });
    expect(specs('deactivate')).to.eql({ aws: OFF, config: OFF, ec2: OFF, s3: OFF });
    expect(specs('activate')).to.eql({ aws: OFF, config: ON, ec2: ON, s3: ON });
  });

  it('stop no running member while a service is added', () => {
    expect(specs('services', ['config', 's3'], true)).to.eql({ aws: OFF, config: ON, ec2: OFF, s3: ON });
  });
});
