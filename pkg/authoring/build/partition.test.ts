import { expect } from 'chai';
import { splitCrdName } from '../../../apis/crd.ts';
import type { SplitRules } from '../source/spec.ts';
import { partition, type CrdIdentity } from './partition.ts';
import { splitExamples } from './split-examples.ts';
import { memberWebhooks } from './webhooks.ts';
import fc from 'fast-check';

function crd(name: string): CrdIdentity {
  const { plural, group } = splitCrdName(name);
  return { name, plural, group, kind: plural === 'providerconfigs' ? 'ProviderConfig' : plural.slice(0, -1) };
}

function crdsByService(names: readonly string[], rules: SplitRules = {}): Record<string, string[]> {
  const { members } = partition(names.map(crd), rules);
  return Object.fromEntries(members.map(({ service, crds }) => [service, crds.map(({ name }) => name)]));
}

const CLOUD = [
  'providerconfigs.aws.io',
  'providerconfigs.aws.m.io',
  'vpcs.ec2.aws.io',
  'vpcs.ec2.aws.m.io',
  'instances.ec2.aws.io',
  'buckets.s3.aws.io',
  'points.s3control.aws.io',
];

describe('partition', () => {
  const layouts: Record<string, Record<string, string[]>> = {
    'twins go with their service, and root groups to the config provider': {
      config: ['providerconfigs.aws.io', 'providerconfigs.aws.m.io'],
      ec2: ['vpcs.ec2.aws.io', 'vpcs.ec2.aws.m.io'],
    },
    'twins go with their service whatever their marker, even where only the twin has that service': {
      config: ['providerconfigs.dash.acme.io', 'providerconfigs.dash.m.acme.io', 'providerconfigs.dash.ns.acme.io'],
      cloud: ['stacks.cloud.dash.acme.io', 'stacks.cloud.dash.ns.acme.io', 'stacks.cloud.dash.o.acme.io'],
      load: ['runs.load.dash.m.acme.io', 'runs.load.dash.o.acme.io'],
      'on-call': ['shifts.on.call.dash.o.acme.io'],
    },
    'a nested group is no twin of one that shares its first label': {
      config: ['providerconfigs.az.io'],
      door: ['doors.door.az.io'],
      'door-network': ['doors.door.network.az.io'],
    },
    'a root group is known by its place, with no ProviderConfig': {
      config: ['projects.gcp.io'],
      sql: ['users.sql.gcp.io'],
    },
    'a ProviderConfig beside the services marks the root': {
      config: ['providerconfigs.config.x.io'],
      dns: ['zones.dns.x.io'],
    },
    'services with a ProviderConfig each keep it': {
      config: [],
      mysql: ['providerconfigs.mysql.sql.io'],
      postgres: ['providerconfigs.postgres.sql.io'],
    },
    'nested groups get a name each, and a stray group its first label': {
      config: ['providerconfigs.az.io'],
      'door-network': ['doors.door.network.az.io'],
      network: ['nets.network.az.io'],
      stray: ['things.stray.example.org'],
    },
  };
  for (const [why, expected] of Object.entries(layouts)) {
    it(why, () => expect(crdsByService(Object.values(expected).flat())).to.deep.equal(expected));
  }

  it('merges by service, pattern or group', () => {
    for (const patterns of [['s3', 's3control'], ['s3*'], ['s3.aws.m.io', 's3control.aws.io']]) {
      const services = crdsByService(CLOUD, { merge: { storage: patterns } });
      expect(services).to.have.keys('config', 'ec2', 'storage');
      expect(services['storage']).to.deep.equal(['buckets.s3.aws.io', 'points.s3control.aws.io']);
    }
  });

  it('splits off a core with its twins, puts it before its service, and keeps it with that service', () => {
    const { members, leftOut } = partition(CLOUD.map(crd), { cores: { ec2: ['VPC'] }, services: ['ec2'] });
    expect(members.map(({ service, dependsOn, crds }) => [service, dependsOn, crds.length])).to.deep.equal([
      ['config', [], 2],
      ['ec2-core', ['config'], 2],
      ['ec2', ['config', 'ec2-core'], 1],
    ]);
    expect(leftOut.map(({ service }) => service)).to.deep.equal(['s3', 's3control']);
  });

  const refusals: [SplitRules, string][] = [
    [{ services: ['ec3'] }, 'Did you mean "ec2"?'],
    [{ exclude: ['lambda'] }, '"lambda", which matches nothing'],
    [{ exclude: ['config'] }, 'cannot be left out'],
    [{ exclude: ['*'] }, 'no service to publish'],
    [{ merge: { a: ['s3'], b: ['s3*'] } }, 'merged into both a and b'],
    [{ merge: { all: ['*'] } }, 'which every service needs'],
    [{ merge: { '../x': ['s3'] } }, 'cannot name a service'],
    [{ cores: { ec2: ['*'] } }, 'leaves nothing in ec2'],
    [{ cores: { ec2: ['buckets'] } }, 'matches nothing'],
    [{ cores: { config: ['*'] } }, 'names no service'],
    [{ cores: { ec2: ['vpcs'] }, exclude: ['ec2-core'] }, 'ec2 depends on it'],
  ];
  for (const [rules, message] of refusals) {
    it(`refuses ${JSON.stringify(rules)}`, () => expect(() => crdsByService(CLOUD, rules)).to.throw(message));
  }

  it('refuses groups that would share a name, until a rule names one', () => {
    const clashing = [...CLOUD, 'rules.config.aws.io'];
    expect(() => crdsByService(clashing)).to.throw('--merge NAME=config.aws.io');
    expect(crdsByService(clashing, { merge: { rules: ['config.aws.io'] } })['rules']).to.deep.equal([
      'rules.config.aws.io',
    ]);
  });

  it('puts every CRD in exactly one member, whatever their order', () => {
    const name = fc
      .tuple(fc.constantFrom('as', 'bs', 'cs'), fc.constantFrom('ec2', 's3', 'iam', 'sqs'), fc.constantFrom('', '.m'))
      .map(([plural, service, twin]) => `${plural}.${service}.aws${twin}.io`);
    const rules = fc.record(
      { merge: fc.constant({ storage: ['s3*'] }), cores: fc.constant({ ec2: ['vpcs'] }), exclude: fc.constant(['s*']) },
      { requiredKeys: [] },
    );
    const property = fc.property(fc.uniqueArray(name), rules, (extra, chosen) => {
      const crds = [...CLOUD, ...extra].map(crd);
      const result = partition(crds, chosen);
      expect([...result.members, ...result.leftOut].flatMap((member) => member.crds)).to.have.members(crds);
      expect(partition(crds.toReversed(), chosen)).to.deep.equal(result);
    });
    fc.assert(property, { seed: 10 });
  });
});

describe('webhooksOf', () => {
  it("gives each member the rules for its kinds, and the config provider those for nobody's", () => {
    const family = partition(CLOUD.map(crd), { cores: { ec2: ['vpcs'] }, exclude: ['s3control'] });
    const rule = (group: string, resource: string) => ({ apiGroups: [group], resources: [resource] });
    const webhooks = [
      { name: 'ec2', rules: [rule('ec2.aws.io', '*')] },
      { name: 'pods', rules: [rule('', 'pods')] },
      { name: 'points', rules: [rule('s3control.aws.io', 'points')] },
    ];
    const perMember = family.members.map((member) => memberWebhooks(member, [{ webhooks }], family)[0]?.webhooks);
    expect(perMember).to.deep.equal([
      [webhooks[1]],
      [{ name: 'ec2', rules: [rule('ec2.aws.io', 'vpcs')] }],
      [{ name: 'ec2', rules: [rule('ec2.aws.io', 'instances')] }],
      undefined,
    ]);
  });
});

describe('splitExamples', () => {
  const { members } = partition(CLOUD.map(crd), { cores: { ec2: ['vpcs'] }, merge: { storage: ['s3*'] } });
  const KINDS = {
    bucket: 's3.aws.io',
    vpc: 'ec2.aws.m.io',
    instance: 'ec2.aws.io',
    ProviderConfig: 'aws.io',
    Secret: 'v1',
  };
  const cases: [why: string, path: string, kinds: string, expected: Record<string, string>, annotated?: string][] = [
    ["a group's folder keeps a file whole", 'cluster/s3', 'vpc bucket Secret', { storage: 'vpc bucket Secret' }],
    ["a core's kinds take their file along", 'ec2', 'vpc', { 'ec2-core': 'vpc' }],
    ['the folder is enough', 'ec2', 'Secret', { ec2: 'Secret' }],
    ["providerconfig is the config provider's", 'providerconfig', 'Secret', { config: 'Secret' }],
    ["upjet's annotation stands in for the folder", '', 'vpc bucket', { storage: 'vpc bucket' }, 's3'],
    [
      'otherwise kinds decide',
      'all',
      'Secret bucket ProviderConfig',
      { storage: 'Secret bucket', config: 'Secret ProviderConfig' },
    ],
    ['a file for no member goes nowhere', '', 'Secret', {}],
  ];
  for (const [why, path, kinds, expected, service] of cases) {
    it(why, () => {
      const documents = kinds
        .split(' ')
        .map((text) => ({ text, groupKind: `${text}.${Reflect.get(KINDS, text)}`, service }));
      const parts = [...splitExamples([{ folders: path.split('/'), documents }], members)];
      const texts = parts.map(([member, [file]]) => [member, file?.documents.map(({ text }) => text).join(' ')]);
      expect(Object.fromEntries(texts)).to.deep.equal(expected);
    });
  }
});
