import { expect } from 'chai';
import { ProviderFamily } from '../../../apis/family.ts';
import { providerOf } from '../../../test/support/state.ts';
import { buildFamilies } from './adopt.ts';

const AWS = 'provider-family-aws';
const candidate = (image, spec = {}, more = {}) => ({
  provider: providerOf(image.replace(/:.*/, ''), { spec: { package: `r.io/o/${image}`, ...spec } }),
  family: AWS,
  ...more,
});

const labelled = ({ provider, ...rest }, value) => ({
  ...rest,
  provider: { ...provider, metadata: { ...provider.metadata, labels: { 'xfam.dev/managed': value } } },
});

describe('the family for existing Providers', () => {
  const irsa = { runtimeConfigRef: { name: 'irsa' } };
  const [s3, ec2] = ['s3', 'ec2'].map((name) => candidate(`provider-aws-${name}:v1.0.0`, irsa));
  const cases = [
    ['one service', [s3], 'provider-aws-{service} s3'],
    ['a name with a dash', [candidate('provider-aws-ec2-core:v1.0.0')], 'provider-aws-{service} ec2-core'],
    ['other names', [candidate('cloud-a:v1.0.0'), candidate('cloud-b:v1.0.0')], 'cloud-{service} a,b'],
    ['bare names', [candidate('s3:v1.0.0'), candidate('sqs:v1.0.0')], '{service} s3,sqs'],
    ['a dependency', [s3, { ...ec2, isDependency: true }], 'provider-aws-{service} s3'],
    [
      'a config provider that is ahead',
      [s3, candidate(`${AWS}:v1.2.0`, irsa)],
      'provider-aws-{service} s3',
      /v1\.2\.0/,
    ],
    [
      'a service with other settings',
      [candidate('provider-aws-rds:v1.0.0'), s3, ec2],
      'provider-aws-{service} ec2,s3',
      /rds is left out.* runtimeConfigRef/,
    ],
    ['a provider of no family', [candidate('helm:v1.0.0', {}, { family: undefined })], '', /helm is left out/],
    ['a floating tag', [candidate('provider-aws-s3:latest')], '', /no version/],
  ];
  for (const [name, candidates, expected, remark = /^$/] of cases) {
    it(`is found for ${name}`, () => {
      const { families, remarks } = buildFamilies(candidates);
      const specs = families.map((one) => ProviderFamily.parse(one).spec);
      expect(specs.map((spec) => `${spec.package.slice(7)} ${spec.services.join()}`).join()).to.equal(expected);
      expect(remarks.join()).to.match(remark);
    });
  }

  for (const [title, members, expected] of [
    ['one labelled Provider', [s3, labelled(ec2, 'true')], 'true'],
    ['a Provider that was handed back', [s3, labelled(ec2, 'false')], 'false'],
    ['a Provider that xfam manages without the label', [{ ...s3, isHandedOver: true }], 'true'],
    ['no label', [s3, ec2], undefined],
  ]) {
    it(`carries xfam.dev/managed over from ${title}`, () => {
      expect(buildFamilies(members).families[0].metadata.labels?.['xfam.dev/managed']).to.equal(expected);
    });
  }

  it('has their version and settings', () => {
    const [{ metadata, spec }] = buildFamilies([s3, ec2]).families;
    expect([metadata.name, spec.version, spec.runtimeConfigRef]).to.deep.equal(['aws', 'v1.0.0', { name: 'irsa' }]);
  });
});
