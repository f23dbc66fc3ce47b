// A small monolith with objects, and the family that it is to become.
import { join } from 'node:path';
import { expect } from 'chai';
import { CRDS } from '../../apis/builtin.ts';
import { controllerOf } from '../../apis/kubernetes.ts';
import { PROVIDERS } from '../../apis/package.ts';
import type { Result, RunOptions } from '../support/commands.ts';
import { packagesIn, resourceNamed } from '../support/packages.ts';
import type { TestSandbox } from '../support/sandbox.ts';

export function succeeded(result: Result): Result {
  expect(result.code, `${result.stdout}\n${result.stderr}`).to.equal(0);
  return result;
}

export function failed(result: Result, ...words: readonly string[]): void {
  expect(result.code, `${result.stdout}\n${result.stderr}`).to.equal(1);
  for (const word of words) expect(result.stderr).to.include(word);
}

/** The monolith is called `org`, and has kinds for s3 and iot. Only s3 has an object. */
export async function monolithIn(box: TestSandbox, org: string, spec: Record<string, unknown> = {}) {
  const packages = packagesIn(box, org);
  const { family } = packages;
  const crds = { config: `providerconfigs.${org}.io`, s3: `things.s3.${org}.io`, iot: `things.iot.${org}.io` };
  const publishService = (service: string, objects: readonly (string | object)[], tag = 'v1.0.0', needs = family) =>
    packages.publish(`${org}-${service}`, tag, objects, { family, needs: { [needs]: '>=v1.0.0' } });

  await packages.publish(org, 'v0.9.0', Object.values(crds));
  await packages.publish(family, 'v1.0.0', [crds.config], { family });
  await publishService('s3', [crds.s3]);
  await publishService('iot', [crds.iot]);
  await packages.install(org, 'v0.9.0', spec);
  const revision = await packages.healthy(org);
  const checks = [await packages.keep(crds.config), await packages.keep(crds.s3)];
  const backups = join(box.dir, `backups-${org}`);
  const template = (tag = 'v1.0.0') => packages.reference(`${org}-{service}`, tag);
  const cli = (args: readonly string[], options?: RunOptions) =>
    box.cli(['migrate', org, '--backup-dir', backups, '--settle', '0s', '--yes', ...args], options);

  return {
    ...packages,
    crds,
    revision,
    backups,
    template,
    publishService,
    cli,
    members: [`${org}-${family}`, `${org}-s3`],
    migrate: (args: readonly string[] = [], options?: RunOptions) =>
      cli(['--to', template(), '--accept', 'service-accounts', ...args], options),
    async intact() {
      for (const check of checks) await check();
    },
    async providers() {
      const all = await box.kube.objects(PROVIDERS).list();
      return all.filter((one) => one.spec.package.includes(`/${org}/`)).map(({ metadata }) => metadata.name);
    },
    /** The name of the revision that controls a CRD. Null when there is no such CRD. */
    async controller(name: string) {
      const crd = await box.kube.metadata(CRDS).get(name);
      return crd ? controllerOf(crd)?.name : null;
    },
    async setSynced(status: string) {
      const patch = { status: { conditions: [{ type: 'Synced', status }] } };
      await box.kube.objects(resourceNamed(crds.s3)).patch('precious', patch, { subresource: 'status' });
    },
  };
}

export type Monolith = Awaited<ReturnType<typeof monolithIn>>;
