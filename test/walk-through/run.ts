// Runs the commands of the walk-through in the cluster of $KUBECONFIG, and compares their output with the page's.
// Arguments: a folder to work in, and --whole if the cluster has Crossplane and Flux. real-node.py starts it.
import { spawnSync } from 'node:child_process';
import { cpSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { messageOf } from '../../pkg/util/errors.ts';
import { until } from '../support/until.ts';
import { isShownOutput, readSteps, withoutManagerColumn, type Step } from './transcript.ts';

const PAGE = 'docs/tutorials/walk-through.md';
const FIXTURES = import.meta.dirname;
const RESOURCES = 'databases.sql.acme.example/shop buckets.storage.acme.example/shop';
const TIMEOUT_MS = 240_000;
/** A reader repeats these until the cluster has caught up. Every other command must be right the first time. */
const REPEATABLE = /^(?:kubectl get|xfam status)\b/;

const folder = process.argv[2];
const isWhole = process.argv.includes('--whole');
const checkout = join(folder, 'gitops');

function shell(command: string) {
  const env = {
    ...process.env,
    XFAM: resolve('dist/cmd/xfam.js'),
    XFAM_CACHE_DIR: join(folder, 'cache'),
    GIT_CONFIG_GLOBAL: join(folder, 'gitconfig'),
  };
  const script = `exec 2>&1; xfam() { node "$XFAM" "$@"; }; ${command}`;
  const { status, stdout } = spawnSync('bash', ['-ec', script], { cwd: checkout, env, timeout: TIMEOUT_MS });
  return { status, output: String(stdout) };
}

function mustRun(command: string): string {
  const { status, output } = shell(command);
  if (status !== 0) throw new Error(`${command} failed:\n${output}`);
  return output;
}

function createRepository(): void {
  cpSync(join(FIXTURES, 'repository'), checkout, { recursive: true });
  mustRun(`git config --global user.name platform; git config --global user.email platform@example.com
    git init --bare -b main ../origin.git; git init -b main; git remote add origin ../origin.git
    git add .; git commit -m 'Add the platform'; git push -u origin main`);
}

/** Hands the pushed files to Flux, which rejects the header of an archived commit. Without Flux, applies the Providers. */
function deliverPush(): void {
  mustRun(
    isWhole
      ? 'git archive -o ../main.tgz origin/main^{tree}; crane append --oci-empty-base -f ../main.tgz -t registry.example.com/gitops:main'
      : 'git show origin/main:platform/providers.yaml | kubectl apply --server-side -f -',
  );
}

/** Brings the cluster to where the page starts: the Providers run, and their resources are Synced. */
async function startPlatform(): Promise<void> {
  deliverPush();
  const manifests = isWhole
    ? `-f ${FIXTURES}/flux.yaml`
    : `-f platform/provider-config.yaml -f ${FIXTURES}/composed.yaml`;
  for (const command of [
    `kubectl apply ${manifests}`,
    'kubectl wait provider.pkg --all --for=condition=Healthy',
    `kubectl wait ${RESOURCES} --for=condition=Synced`,
  ])
    await until('the platform', () => mustRun(command), TIMEOUT_MS);
}

/** What no step may change: the resources, and the accounts that a cloud's trust policies name. */
function readIdentities(): string {
  return mustRun(`kubectl get ${RESOURCES} -o jsonpath='{.items[*].metadata.uid} '
    kubectl get deployments -n crossplane-system -o jsonpath='{.items[*].spec.template.spec.serviceAccountName}'`);
}

async function runStep({ command, shown }: Step): Promise<void> {
  const expected = isWhole ? shown : withoutManagerColumn(shown);
  for (const deadline = Date.now() + TIMEOUT_MS; ; await sleep(2000)) {
    const { status, output } = shell(command);
    if (isShownOutput(expected, output) && (status === 0 || shown !== '')) break;
    if (!REPEATABLE.test(command) || Date.now() > deadline)
      throw new Error(`It exited with ${status}. The page shows:\n${expected}\n\nThe output was:\n${output}`);
  }
  if (command.includes('git push')) deliverPush();
}

let passed = 0;
let failed = 0;
try {
  createRepository();
  if (isWhole) await startPlatform();
  let identities: string | undefined;
  for (const step of readSteps(readFileSync(PAGE, 'utf8'))) {
    if (step.needsCrossplane && !isWhole) continue;
    console.log(`${Math.round(process.uptime())} s: ${step.command}`);
    await runStep(step);
    passed++;
    if (!step.command.startsWith('xfam install')) continue;
    // Without Crossplane, nothing could install the Providers before xfam.
    if (!isWhole) await startPlatform();
    identities = readIdentities();
  }
  expect(readIdentities()).to.equal(identities, 'a resource or a ServiceAccount was replaced');
  passed++;
} catch (error) {
  failed++;
  console.log(`${PAGE}: ${messageOf(error)}`);
}
console.log(`${passed} passed, ${failed} failed`);
process.exitCode = failed;
