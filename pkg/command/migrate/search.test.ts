import { expect } from 'chai';
import { ORG } from '../../../test/support/catalog.ts';
import { MemorySource } from '../../../test/support/memory-source.ts';
import { resourceNamed } from '../../../test/support/packages.ts';
import { parseTemplate } from '../../format/family/template.ts';
import { parseDocuments } from '../../format/manifests/document.ts';
import { parseFiles } from '../../format/manifests/files.ts';
import { identities } from '../../model/solver/identity.ts';
import { kindsWithObjects } from '../../model/usage/needs.ts';
import { selectFromFiles } from './files.ts';
import { findServices, assertAllKindsProvided } from './search.ts';

const TEMPLATE = `${ORG}/provider-aws-{service}:v1.0.0`;
const CONFIG = 'provider-family-aws';
const KINDS = ['providerconfigs', 'buckets.s3', 'vpcs.ec2', 'fleets.ec2', 'flows.logs', 'things.iot'];
const named = (...kinds) => kinds.map((kind) => `${kind}.aws.io`);

/** The VPC is split off, and the kind of the group logs is held by iot. */
function family() {
  const needs = { [CONFIG]: '>=v1.0.0' };
  return new MemorySource()
    .publish('provider-aws:v0.9.0', named(...KINDS))
    .publish(`${CONFIG}:v1.0.0`, named('providerconfigs'))
    .publish(`${CONFIG}:v1.5.0`, named('providerconfigs'))
    .publish('provider-aws-s3:v1.0.0', named('buckets.s3'), needs)
    .publish('provider-aws-ec2:v1.0.0', named('fleets.ec2'), needs)
    .publish('provider-aws-ec2-core:v1.0.0', named('vpcs.ec2'), needs)
    .publish('provider-aws-iot:v1.0.0', named('things.iot', 'flows.logs'), needs);
}

async function search(source, used, more = {}) {
  const template = parseTemplate(TEMPLATE);
  const needs = kindsWithObjects(named(...used), new Map(named(...used).map((name) => [name, 1])));
  const kinds = named(...KINDS).map((name) => resourceNamed(name));
  const options = { template, source, kinds, pullSecrets: [], identities: identities([], []), installed: new Map() };
  const found = await findServices(needs, { ...options, keep: [], ...more });
  assertAllKindsProvided(found, template);
  return found.layers.flat().map(({ reference }) => reference.replace(/.*\/provider-(aws-)?/, ''));
}

const refusal = (promise) => promise.then(String, ({ message }) => message);

describe('finding the packages of a family', () => {
  const cases = [
    ['a service by its group', ['buckets.s3'], ['s3']],
    ['the config provider alone', ['providerconfigs'], []],
    ['the core of a split service', ['vpcs.ec2'], ['ec2-core']],
    ['both parts of a split service', ['vpcs.ec2', 'fleets.ec2'], ['ec2', 'ec2-core']],
    ['a kind in the service of another group', ['flows.logs'], ['iot']],
  ];
  for (const [name, used, services] of cases) {
    it(`finds ${name}`, async () => {
      expect(await search(family(), used)).to.deep.equal(['family-aws', ...services].map((one) => `${one}:v1.0.0`));
    });
  }

  it('asks for no other service once every kind has a member that provides it', async () => {
    const source = family();
    await search(source, ['buckets.s3']);
    expect([...source.asked]).to.have.members(['provider-aws-s3', CONFIG]);
  });

  it("takes a dependency as it is installed, or at the highest version if the family's does not fit", async () => {
    const installed = new Map([[`${ORG}/${CONFIG}`, `${ORG}/${CONFIG}:v1.5.0`]]);
    const demanding = family().publish('provider-aws-s3:v1.0.0', named('buckets.s3'), { [CONFIG]: '>=v1.2.0' });
    expect(await search(family(), ['buckets.s3'], { installed })).to.include('family-aws:v1.5.0');
    expect(await search(demanding, ['buckets.s3'])).to.include('family-aws:v1.5.0');
  });

  it('names the kinds without a member that provides it, and what the registry answered', async () => {
    const source = family();
    source.denied.add('provider-aws-s3');
    expect(await refusal(search(source, ['buckets.s3', 'vpcs.ec2'])))
      .to.include('buckets.s3.aws.io (1 object)')
      .and.include('provider-aws-s3: denied')
      .and.not.include('vpcs');
  });

  it('refuses a kept service that does not exist, and a template that matches nothing', async () => {
    expect(await refusal(search(family(), [], { keep: ['s4'] }))).to.include('provider-aws-s4:v1.0.0. Check --keep');
    expect(await refusal(search(new MemorySource(), ['buckets.s3']))).to.include('No service was found there');
  });
});

describe('finding services from files', () => {
  const object = (group, kind) => `apiVersion: ${group}/v1\nkind: ${kind}\n`;
  const provider = `${object('pkg.crossplane.io', 'Provider')}metadata: {name: aws}\nspec: {package: '${ORG}/provider-aws:v0.9.0'}\n`;
  const select = async (monolith, documents, keep = []) => {
    const read = await parseFiles(parseDocuments('all.yaml', documents.join('---\n')));
    const { members } = await selectFromFiles(read, { monolith, template: TEMPLATE, keep }, async () => family());
    return members.flatMap(({ service, why }) => (service ? `${service}: ${why}` : []));
  };
  const monoliths = [
    ['given as an image', `${ORG}/provider-aws:v0.9.0`, []],
    ['among the files', 'aws', [provider]],
    ['unknown', 'aws', []],
  ];
  for (const [name, monolith, more] of monoliths) {
    it(`follows a split, and ignores other providers, when the monolith is ${name}`, async () => {
      const documents = [object('ec2.aws.io', 'Vpc'), object('cert-manager.io', 'Issuer'), ...more];
      expect(await select(monolith, documents, ['s3'])).to.deep.equal(['ec2-core: 1 kind in use', 's3: --keep']);
    });
  }

  it('opens the registry with the ImageConfigs among the files, and names every kind that it left out', async () => {
    const mirror =
      'apiVersion: pkg.crossplane.io/v1beta1\nkind: ImageConfig\nmetadata: {name: mirror}\n' +
      'spec: {matchImages: [{prefix: up.example.com}], rewriteImage: {prefix: mirror.example.com}}\n';
    const documents = [object('s3.aws.io', 'Bucket'), object('cert-manager.io', 'Issuer'), mirror];
    const opened = [];
    const { leftOut } = await selectFromFiles(
      await parseFiles(parseDocuments('all.yaml', documents.join('---\n'))),
      { monolith: 'aws', template: TEMPLATE, keep: [] },
      async (imageConfigs) => opened.push(...imageConfigs.map(({ metadata }) => metadata.name)) && family(),
    );
    expect([opened, leftOut]).to.deep.equal([['mirror'], ['Issuer.cert-manager.io (all.yaml:4)']]);
  });

  it('refuses a kind without a member that provides it, and files that use nothing, and says where', async () => {
    const queue = [object('s3.aws.io', 'Bucket'), object('sqs.aws.io', 'Queue')];
    expect(await refusal(select('aws', queue))).to.include('Queue.sqs.aws.io (all.yaml:4)');
    expect(await refusal(select('aws', [object('cert-manager.io', 'Issuer')]))).to.include('use no kind');
  });
});
