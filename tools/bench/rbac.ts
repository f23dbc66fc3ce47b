// The cost of keys, and of granting a family one member after another, on a real API server.
// Run: npx tsx tools/bench/rbac.ts [members]
import { generateKeyPair } from 'node:crypto';
import { promisify } from 'node:util';
import { CRDS } from '../../apis/builtin.ts';
import { referenceTo } from '../../apis/kubernetes.ts';
import { PROVIDER_REVISIONS } from '../../apis/revision.ts';
import { RUNTIME_CONFIGS } from '../../apis/runtime-config.ts';
import { startRbac } from '../../pkg/controller/rbac/index.ts';
import { generateKey } from '../../pkg/runtime/rsa.ts';
import { table } from '../../pkg/util/layout.ts';
import { crd } from '../../test/support/packages.ts';
import { revisionOf, runtimeConfig } from '../../test/support/runtime.ts';
import { startTestSandbox, type TestSandbox } from '../../test/support/sandbox.ts';

const KEYS = 30;
const QUARTERS = 4;

async function cpuMsOf(work: () => Promise<unknown>): Promise<number> {
  const before = process.cpuUsage();
  await work();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}

async function keyCosts(): Promise<string[][]> {
  const makers = {
    xfam: generateKey,
    generateKeyPair: () => promisify(generateKeyPair)('rsa', { modulusLength: 2048 }),
  };
  const rows = [['KEY FROM', 'CPU MS']];
  for (const [name, make] of Object.entries(makers)) {
    const total = await cpuMsOf(() => Promise.all(Array.from({ length: KEYS }, () => make())));
    rows.push([name, (total / KEYS).toFixed(0)]);
  }
  return rows;
}

async function familyCosts(box: TestSandbox, members: number): Promise<string[][]> {
  await box.installCrds();
  await box.kube.objects(RUNTIME_CONFIGS).create(runtimeConfig('default'));
  const context = box.context();
  const grants = await startRbac(context, { familyAccess: 'write' });
  const [revisions, crds] = [await context.caches.objects(PROVIDER_REVISIONS), await context.caches.metadata(CRDS)];

  const rows = [['MEMBERS', 'WRITES EACH', 'MS EACH', 'CPU MS EACH']];
  const step = Math.ceil(members / QUARTERS);
  for (let size = 0; size < members; size += step) {
    let [ms, cpuMs] = [0, 0];
    const writes = await box.writesDuring(200, async () => {
      for (let n = size; n < size + step; n++) {
        const revision = await revisions.create(revisionOf(`p${n}`, { family: 'bench', metadata: { uid: undefined } }));
        const name = `things.p${n}.example.com`;
        grants.defer(revision);
        await crds.create({ ...crd(name), metadata: { name, ownerReferences: [referenceTo(revision, true)] } });
        const began = performance.now();
        cpuMs += await cpuMsOf(() => grants.ensure(revision));
        ms += performance.now() - began;
      }
    });
    const roleWrites = writes.filter((write) => write.includes(' clusterrole')).length;
    rows.push([String(size + step), ...[roleWrites, ms, cpuMs].map((total) => (total / step).toFixed(1))]);
  }
  return rows;
}

console.log(table(await keyCosts()));
const box = await startTestSandbox();
console.log(table(await familyCosts(box, Number(process.argv[2] ?? 156)).finally(() => box.stop())));
