// Many managed resources under the upgrade check, `xfam status`, `xfam migrate` and deletion protection.
// Linux only. Run: npm run build && npx tsx tools/bench/objects.ts [--count 100000]
import { parseArgs } from 'node:util';
import { conditionOf, isConditionTrue } from '../../apis/conditions.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { table } from '../../pkg/util/layout.ts';
import { packagesIn, resourceNamed } from '../../test/support/packages.ts';
import { startTestSandbox, until } from '../../test/support/sandbox.ts';
import { bucketCrd, map, object, OPEN, TEXT, version } from '../../test/support/schemas.ts';
import { measureCommand, peakMiB, timed } from './measure.ts';

const COUNT = Number(parseArgs({ options: { count: { type: 'string', default: '100000' } } }).values.count);
if (!Number.isInteger(COUNT) || COUNT < 1) throw new Error('--count takes a whole number above 0.');

const KIND = 'buckets.s3.acme.io';
const CONFIG = 'providerconfigs.acme.io';
const PATIENCE_MS = 1_800_000;
const TAGS = Object.fromEntries(Array.from({ length: 10 }, (_, at) => [`tag-${at}`, `value-${at}`.repeat(6)]));

const buckets = (more: object) =>
  bucketCrd([
    version('v1', { spec: object({ forProvider: object({ region: TEXT, tags: map(TEXT), ...more }) }), status: OPEN }),
  ]);

const box = await startTestSandbox();
const providers = box.kube.objects(PROVIDERS);

/** Only the last one sets the field that the upgrade removes. */
async function createObjects(): Promise<void> {
  const objects = box.kube.metadata(resourceNamed(KIND));
  let made = 0;
  const work = async () => {
    while (made < COUNT) {
      const forProvider = { region: 'eu-west-1', tags: TAGS, ...(++made === COUNT && { acl: 'private' }) };
      const metadata = { name: `bucket-${String(made).padStart(7, '0')}` };
      await objects.create({ apiVersion: 's3.acme.io/v1', kind: 'Bucket', metadata, spec: { forProvider } });
    }
  };
  await Promise.all(Array.from({ length: 16 }, work));
}

async function untilItSays(name: string, text: string): Promise<void> {
  const says = async () =>
    conditionOf(await providers.get(name), 'Ready')
      ?.message?.replaceAll(',', '')
      .includes(text);
  await until(`the package to say ${text}`, says, PATIENCE_MS);
}

try {
  const manager = await box.startManager();
  const p = packagesIn(box);
  const [wide, narrow] = [buckets({ acl: TEXT }), buckets({})];
  await p.publish('monolith', 'v1.0.0', [wide, CONFIG]);
  await p.publish('monolith', 'v2.0.0', [narrow, CONFIG]);
  await p.publish('monolith', 'v1.1.0', [wide, CONFIG], { annotations: { build: 'second' } });
  await p.publishFamily('v1.0.0');
  await p.publish('provider-acme-s3', 'v1.0.0', [buckets({ acl: { ...TEXT, enum: ['private'] } })], {
    family: p.family,
    needs: { [p.family]: '>=v1.0.0' },
  });
  await p.install('monolith', 'v1.0.0');
  await p.healthy('monolith');

  const rows = [[`${COUNT} OBJECTS`, 'SECONDS', 'PEAK MIB']];
  const ofManager = async (name: string, act: () => Promise<unknown>) =>
    rows.push([`${name} (manager)`, await timed(act), peakMiB(manager.pid)]);
  await ofManager('creating them', createObjects);
  await ofManager('upgrade check', async () => {
    await p.change('monolith', 'v2.0.0');
    await untilItSays('monolith', `bucket-${String(COUNT).padStart(7, '0')}`);
  });
  await p.change('monolith', 'v1.0.0');
  await p.healthy('monolith', 'v1.0.0');

  // One Synced object is enough to have them all read again during a trial, and before the monolith goes.
  const status = { conditions: [{ type: 'Synced', status: 'True' }] };
  await box.kube.objects(resourceNamed(KIND)).patch('bucket-0000001', { status }, { subresource: 'status' });
  await ofManager('upgrade and trial', async () => {
    await p.change('monolith', 'v1.1.0');
    await untilItSays('monolith', 'Synced resource');
    await until(
      'the trial to pass',
      async () => isConditionTrue(await providers.get('monolith'), 'Ready'),
      PATIENCE_MS,
    );
  });

  const template = p.reference('provider-acme-{service}', 'v1.0.0');
  const migrate = ['migrate', 'monolith', '--to', template, '--backup-dir', box.dir, '--settle', '0s', '--yes'];
  rows.push(['xfam status', ...(await measureCommand(box, ['status']))]);
  rows.push(['xfam migrate --dry-run', ...(await measureCommand(box, [...migrate, '--dry-run']))]);
  await box.restartControllers();
  const finalize = [...migrate, '--finalize', '--accept', 'service-accounts'];
  rows.push(['xfam migrate --finalize', ...(await measureCommand(box, finalize))]);
  await ofManager('deletion protection', async () => {
    await providers.delete('provider-acme-s3');
    await untilItSays('provider-acme-s3', String(COUNT));
  });
  console.log(table(rows));
} finally {
  await box.stop();
}
