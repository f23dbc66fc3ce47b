// `xfam status` on a whole family. Its CRDs are small, as the command reads only their metadata.
// Run: npm run build && npx tsx tools/bench/status.ts [--packages 156] [--crds 900]
import { parseArgs } from 'node:util';
import { holds } from '../../apis/conditions.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { table } from '../../pkg/util/layout.ts';
import { packagesIn } from '../../test/support/packages.ts';
import { startTestSandbox, until } from '../../test/support/sandbox.ts';
import { measureCommand } from './measure.ts';

const { values } = parseArgs({
  options: { packages: { type: 'string', default: '156' }, crds: { type: 'string', default: '900' } },
});
const [PACKAGES, CRDS] = [Number(values.packages), Number(values.crds)];
if (!(PACKAGES > 1 && CRDS >= PACKAGES)) throw new Error('It takes two or more --packages, and as many --crds.');

const box = await startTestSandbox();
try {
  await box.startManager();
  const p = packagesIn(box);
  await p.publishFamily('v1.0.0');
  // The config provider is the first package, and has the first CRD.
  const kinds = Array.from({ length: CRDS - 1 }, (_, at) => at);
  for (let service = 0; service < PACKAGES - 1; service++) {
    const own = kinds.filter((at) => at % (PACKAGES - 1) === service).map((at) => `kind${at}s.s${service}.acme.io`);
    await p.publish(`s${service}`, 'v1.0.0', own, { family: p.family, needs: { [p.family]: '>=v1.0.0' } });
    await p.install(`s${service}`, 'v1.0.0');
  }
  const healthy = async () => (await box.kube.objects(PROVIDERS).list()).filter((pkg) => holds(pkg, 'Healthy'));
  await until('the family', async () => (await healthy()).length === PACKAGES, 1_800_000);

  const rows = [[`${PACKAGES} PACKAGES, ${CRDS} CRDS`, 'SECONDS', 'PEAK MIB']];
  for (const flags of [[], [], [], ['-o', 'json'], ['s0'], ['--usage'], ['--usage']]) {
    rows.push([['xfam status', ...flags].join(' '), ...(await measureCommand(box, ['status', ...flags]))]);
  }
  console.log(table(rows));
} finally {
  await box.stop();
}
