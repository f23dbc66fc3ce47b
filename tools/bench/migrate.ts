// One `xfam migrate --finalize` from the real 900-CRD AWS monolith to its family, with objects in ten services.
// Linux only, and the API server takes about 4 GiB.
// Run: npm run build && npx tsx tools/bench/migrate.ts FOLDER [--copies 3] [--to v0.36.0]
// FOLDER holds provider-aws-v0.36.0.crds.yaml.gz and provider-aws-v1.21.0.crds.yaml.gz.
import { readFileSync, rmSync } from 'node:fs';
import { loadavg } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { gunzipSync } from 'node:zlib';
import { CRDS } from '../../apis/builtin.ts';
import { isConditionTrue } from '../../apis/conditions.ts';
import { splitCrdName } from '../../apis/crd.ts';
import type { Resource } from '../../apis/kubernetes.ts';
import { FAMILY_LABEL } from '../../apis/metadata.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { groupBy } from '../../pkg/util/collections.ts';
import { table } from '../../pkg/util/layout.ts';
import { isWrite } from '../../test/support/audit.ts';
import { pushImage } from '../../test/support/images.ts';
import { packagesIn } from '../../test/support/packages.ts';
import { startTestSandbox, until } from '../../test/support/sandbox.ts';
import { measureCommand, median, timed } from './measure.ts';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { copies: { type: 'string', default: '3' }, to: { type: 'string', default: 'v1.21.0' } },
});
const [folder] = positionals;
const COPIES = Number(values.copies);
if (!folder || !Number.isInteger(COPIES) || COPIES < 1) throw new Error('Give the data folder, and --copies above 0.');

const FAMILY = 'provider-family-aws';
const PATIENCE_MS = 1_800_000;
const region = 'eu-west-1';
/** Among these are all the services in which a CRD moves its storage version. */
const SAMPLES: readonly (readonly [crd: string, kind: string, forProvider: object])[] = [
  ['vpcs.ec2', 'VPC', { region, cidrBlock: '10.0.0.0/16' }],
  ['launchconfigurations.autoscaling', 'LaunchConfiguration', { region, imageId: 'ami-1', instanceType: 't3.micro' }],
  [
    'instances.connect',
    'Instance',
    { region, identityManagementType: 'SAML', inboundCallsEnabled: true, outboundCallsEnabled: true },
  ],
  ['configurations.kafka', 'Configuration', { region, name: 'events', serverProperties: 'num.partitions=1' }],
  ['roles.iam', 'Role', { assumeRolePolicy: '{}' }],
  ['buckets.s3', 'Bucket', { region }],
  ['subnetgroups.rds', 'SubnetGroup', { region, subnetIds: ['subnet-1'] }],
  ['clusters.elasticache', 'Cluster', { region, engine: 'redis' }],
  ['keys.kms', 'Key', { region }],
  ['queues.sqs', 'Queue', { region }],
];

function documentsOf(tag: string): string[] {
  const text = gunzipSync(readFileSync(join(folder ?? '', `provider-aws-${tag}.crds.yaml.gz`))).toString();
  return text.split(/^---\n/m).filter((document) => /^ {2}group: /m.test(document));
}

const box = await startTestSandbox();
const packages = packagesIn(box);

async function publish(name: string, tag: string, documents: readonly string[], inFamily: boolean): Promise<void> {
  const dependsOn = inFamily && name !== FAMILY ? [{ provider: packages.source(FAMILY), version: `>=${tag}` }] : [];
  const metadata = { name, labels: inFamily ? { [FAMILY_LABEL]: FAMILY } : {} };
  const meta = { apiVersion: 'meta.pkg.crossplane.io/v1', kind: 'Provider', metadata, spec: { dependsOn } };
  await pushImage(packages.reference(name, tag), [meta, ...documents]);
}

function resourceOf([crd, kind]: (typeof SAMPLES)[number]): Resource {
  return { ...splitCrdName(`${crd}.aws.upbound.io`), version: 'v1beta1', kind, namespaced: false };
}

async function createObjects(sample: (typeof SAMPLES)[number]): Promise<void> {
  const { group, version, kind } = resourceOf(sample);
  for (let copy = 0; copy < COPIES; copy++) {
    const body = {
      apiVersion: `${group}/${version}`,
      kind,
      metadata: { name: `sample-${copy}` },
      spec: { forProvider: sample[2] },
    };
    await box.kube.metadata(resourceOf(sample)).create(body);
  }
}

async function uids(): Promise<string[]> {
  const lists = await Promise.all(SAMPLES.map((sample) => box.kube.metadata(resourceOf(sample)).list()));
  return lists.flat().flatMap(({ metadata }) => (metadata.deletionTimestamp ? [] : (metadata.uid ?? [])));
}

try {
  await publish('provider-aws', 'v0.36.0', documentsOf('v0.36.0'), false);
  const serviceOf = (document: string) => /^ {2}group: (\w+)\.aws\./m.exec(document)?.[1];
  for (const [service, documents] of groupBy(documentsOf(values.to), serviceOf)) {
    await publish(service ? `provider-aws-${service}` : FAMILY, values.to, documents, true);
  }
  await box.startManager();
  await box.restartControllers();
  const install = await timed(async () => {
    await packages.install('provider-aws', 'v0.36.0');
    await until(
      'the monolith',
      async () => isConditionTrue(await box.kube.objects(PROVIDERS).get('provider-aws'), 'Healthy'),
      PATIENCE_MS,
    );
  });
  await Promise.all(SAMPLES.map(createObjects));
  const countCrds = async () => String((await box.kube.metadata(CRDS).list()).length);
  const [before, crdsBefore] = [await uids(), await countCrds()];

  const template = packages.reference('provider-aws-{service}', values.to);
  const plan = await box.cli(['migrate', 'provider-aws', '--to', template, '--dry-run']);
  console.log(plan.code === 0 ? plan.stdout : plan.stderr);
  // The timed run downloads the packages, as a first run would.
  rmSync(join(box.dir, 'cli-cache'), { recursive: true });
  const requestsBefore = box.audited().length;
  const flags = ['--finalize', '--yes', '--accept', 'service-accounts', '--backup-dir', box.dir];
  const [seconds = '', peak = ''] = await measureCommand(box, ['migrate', 'provider-aws', '--to', template, ...flags]);
  const writes = box
    .audited()
    .slice(requestsBefore)
    .filter((request) => isWrite(request) && !request.dryRun && request.status < 300);
  const ofDeployments = writes.filter(({ resource }) => resource === 'deployments');
  const starts = ofDeployments.filter(({ verb, status }) => verb !== 'delete' && status === 201);
  const gaps = starts.map(({ at }) => (at - (ofDeployments[0]?.at ?? NaN)) / 1000);
  const rewritten = new Set(
    writes
      .filter(({ resource, verb }) => resource === CRDS.plural && /create|update/.test(verb))
      .map(({ name }) => name),
  );
  const after = new Set(await uids());
  const kept = before.filter((uid) => after.has(uid)).length;
  const again = await box.cli(['migrate', 'provider-aws', '--finalize']);
  console.log(
    table([
      ['installing the monolith, s', install],
      ['xfam migrate --finalize, s', seconds],
      ['its peak memory, MiB', peak],
      ['longest gap with no controller, s', Math.max(...gaps).toFixed(1)],
      ['median gap, s', median(gaps).toFixed(1)],
      ['CRDs rewritten or added', String(rewritten.size)],
      ['CRDs before', crdsBefore],
      ['CRDs after', await countCrds()],
      ['objects that kept their UID', `${kept} of ${before.length}`],
      [
        'load average',
        loadavg()
          .map((load) => load.toFixed(1))
          .join(' '),
      ],
    ]),
  );
  console.log(again.stdout);
  if (kept !== before.length) process.exitCode = 1;
} finally {
  await box.stop();
}
