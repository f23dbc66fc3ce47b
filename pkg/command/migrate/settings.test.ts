import { expect } from 'chai';
import { Provider } from '../../../apis/package.ts';
import { podTemplate, runtimeConfig } from '../../../test/support/runtime.ts';
import { deriveMemberSettings } from './settings.ts';

function carry(spec, around = {}) {
  const head = { apiVersion: 'pkg.crossplane.io/v1', kind: 'Provider', metadata: { name: 'aws' } };
  const monolith = Provider.parse({ ...head, spec: { package: 'r.example.com/acme/aws:v1', ...spec } });
  return deriveMemberSettings(monolith, { imageConfigs: [], runtimeConfigs: [], ...around }, 'aws-family');
}

describe('carrying settings over', () => {
  const kept = {
    packagePullSecrets: [{ name: 'login' }],
    packagePullPolicy: 'Always',
    runtimeConfigRef: { name: 'irsa' },
    ignoreCrossplaneConstraints: true,
    revisionHistoryLimit: 0,
    commonLabels: { team: 'a' },
    commonAnnotations: { note: 'b' },
  };
  const cases = [
    ['writes no default', {}, {}],
    ['keeps what the user set', kept, kept],
    ['drops the pull policy Never, as no cache has the members', { packagePullPolicy: 'Never' }, {}],
    ['lets members resolve their dependencies', { skipDependencyResolution: true }, {}],
  ];
  for (const [name, spec, expected] of cases) it(name, () => expect(carry(spec).spec).to.deep.equal(expected));

  it('shares a runtime config that names only an account', () => {
    const runtimeConfigs = [runtimeConfig('default', { serviceAccountTemplate: { metadata: { name: 'irsa' } } })];
    expect(carry({}, { runtimeConfigs })).to.deep.include({ spec: {}, runtimeConfig: undefined, notes: [] });
  });

  it('copies a runtime config, less what only one provider can have', () => {
    const containers = (image) => [
      { name: 'package-runtime', args: ['-d'], ...image },
      { name: 'proxy', image: 'proxy' },
    ];
    const deployment = (image) => podTemplate({ containers: containers(image) }).deploymentTemplate.spec;
    const own = runtimeConfig('default', {
      deploymentTemplate: { metadata: { name: 'aws' }, spec: deployment({ image: 'monolith' }) },
      serviceTemplate: { metadata: { name: 'aws', labels: { a: 'b' } } },
    });
    const before = structuredClone(own);
    const memberSettings = carry({}, { runtimeConfigs: [own] });
    const { deploymentTemplate, serviceTemplate } = memberSettings.runtimeConfig.spec;
    expect(memberSettings.spec).to.deep.equal({ runtimeConfigRef: { name: 'aws-family' } });
    expect([deploymentTemplate.metadata, serviceTemplate.metadata]).to.deep.equal([{}, { labels: { a: 'b' } }]);
    expect(deploymentTemplate.spec.template.spec.containers).to.deep.equal(containers());
    expect(memberSettings.notes[0]).to.include("less the Deployment's name, the Service's name and the image");
    expect(own).to.deep.equal(before);
  });

  it('follows an ImageConfig that gives the monolith its runtime config', () => {
    const spec = { matchImages: [{ prefix: 'r.example.com/acme/aws' }], runtime: { configRef: { name: 'chosen' } } };
    const imageConfigs = [{ metadata: { name: 'all' }, spec }];
    expect(carry({}, { imageConfigs }).spec).to.deep.equal({ runtimeConfigRef: { name: 'chosen' } });
  });

  it("moves a ControllerConfig's pull settings to the Provider, and the rest to a runtime config", () => {
    const imagePullSecrets = [{ name: 'login' }, { name: 'mirror' }];
    const spec = { imagePullSecrets, imagePullPolicy: 'Always', serviceAccountName: 'irsa', image: 'monolith' };
    const controllerConfig = { name: 'old', config: { metadata: { name: 'old' }, spec } };
    const memberSettings = carry({ packagePullSecrets: [{ name: 'login' }] }, { controllerConfig });
    expect(memberSettings.spec).to.deep.equal({
      packagePullSecrets: imagePullSecrets,
      packagePullPolicy: 'Always',
      runtimeConfigRef: { name: 'aws-family' },
    });
    expect(memberSettings.runtimeConfig.spec.serviceAccountTemplate.metadata.name).to.equal('irsa');
    expect(JSON.stringify(memberSettings.runtimeConfig)).not.to.include('monolith');
    expect(memberSettings.notes[0]).to.include('made from ControllerConfig old, less the image');
  });

  it('refuses a ControllerConfig that does not exist', () => {
    expect(() => carry({}, { controllerConfig: { name: 'old' } })).to.throw('ControllerConfig old does not exist');
  });
});
