import { expect } from 'chai';
import fc from 'fast-check';
import { splitCrdName } from '../../apis/crd.ts';
import { partition, type CrdIdentity } from './partition.ts';
import type { Rules } from './spec.ts';
import { webhooksOf } from './webhooks.ts';

function crd(name: string): CrdIdentity {
  const { plural, group } = splitCrdName(name);
  return { name, plural, group, kind: plural === 'providerconfigs' ? 'ProviderConfig' : plural.slice(0, -1) };
}

function dealt(names: readonly string[], rules: Rules = {}): Record<string, string[]> {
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
    it(why, () => expect(dealt(Object.values(expected).flat())).to.deep.equal(expected));
  }

  it('merges by service, pattern or group', () => {
    for (const patterns of [['s3', 's3control'], ['s3*'], ['s3.aws.m.io', 's3control.aws.io']]) {
      const services = dealt(CLOUD, { merge: { storage: patterns } });
      expect(services).to.have.keys('config', 'ec2', 'storage');
      expect(services['storage']).to.deep.equal(['buckets.s3.aws.io', 'points.s3control.aws.io']);
    }
  });

  it('carves a core with its twins, puts it before its service, and keeps it with that service', () => {
    const { members, leftOut } = partition(CLOUD.map(crd), { cores: { ec2: ['VPC'] }, services: ['ec2'] });
    expect(members.map(({ service, needs, crds }) => [service, needs, crds.length])).to.deep.equal([
      ['config', [], 2],
      ['ec2-core', ['config'], 2],
      ['ec2', ['config', 'ec2-core'], 1],
    ]);
    expect(leftOut.map(({ service }) => service)).to.deep.equal(['s3', 's3control']);
  });

  const refusals: [Rules, string][] = [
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
    it(`refuses ${JSON.stringify(rules)}`, () => expect(() => dealt(CLOUD, rules)).to.throw(message));
  }

  it('refuses groups that would share a name, until a rule names one', () => {
    const clashing = [...CLOUD, 'rules.config.aws.io'];
    expect(() => dealt(clashing)).to.throw('--merge NAME=config.aws.io');
    expect(dealt(clashing, { merge: { rules: ['config.aws.io'] } })['rules']).to.deep.equal(['rules.config.aws.io']);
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
    const shares = family.members.map((member) => webhooksOf(member, [{ webhooks }], family)[0]?.webhooks);
    expect(shares).to.deep.equal([
      [webhooks[1]],
      [{ name: 'ec2', rules: [rule('ec2.aws.io', 'vpcs')] }],
      [{ name: 'ec2', rules: [rule('ec2.aws.io', 'instances')] }],
      undefined,
    ]);
  });
});
