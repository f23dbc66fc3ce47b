// Things to try in the sandbox, with the files and commands that they need.
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { PublishedPackage } from '../../authoring/source/context.ts';
import { toYaml } from '../../util/yaml/emit.ts';
import type { Sandbox } from './sandbox.ts';

function quoted(word: string): string {
  return /^[\w./:=-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

/**
 * Writes `xfam`, `kubectl` and two manifests to the sandbox's folder, and returns the text that shows how to use them.
 */
export function suggestionsFor(sandbox: Sandbox, published: readonly PublishedPackage[], entry: string): string {
  const { dir, kubeconfig, kubectlPath } = sandbox;
  const bin = join(dir, 'bin');
  mkdirSync(bin);
  symlinkSync(kubectlPath, join(bin, 'kubectl'));
  writeFileSync(join(bin, 'xfam'), `#!/bin/sh\nexec ${quoted(process.execPath)} ${quoted(entry)} "$@"\n`, {
    mode: 0o755,
  });

  const manifest = (name: string, object: object) => {
    writeFileSync(join(dir, name), toYaml(object));
    return quoted(join(dir, name));
  };
  const database = manifest('database.yaml', {
    apiVersion: 'pkg.crossplane.io/v1',
    kind: 'Provider',
    metadata: { name: 'provider-nimbus-database' },
    spec: { package: published.find(({ service }) => service === 'database')?.reference },
  });
  const bucket = manifest('bucket.yaml', {
    apiVersion: 'storage.nimbus.example.org/v1beta1',
    kind: 'Bucket',
    metadata: { name: 'photos' },
    spec: { forProvider: { region: 'north-1' } },
  });

  return `The sandbox is ready. In another terminal:

  export KUBECONFIG=${quoted(kubeconfig)} PATH=${quoted(bin)}:"$PATH"

  # See the family, and what each package installed
  xfam status

  # Preview a second service, then install it
  xfam plan -f ${database}
  xfam apply -f ${database}

  # Create a Bucket, which the provider's controller makes ready
  kubectl apply -f ${bucket}
  kubectl wait -f ${bucket} --for=condition=Ready

  # Delete its provider: the deletion waits, and says for what
  kubectl delete provider.pkg provider-nimbus-storage --wait=false
  xfam status

  # Delete the Bucket: the controller removes its finalizer, and then the provider goes
  kubectl delete -f ${bucket}
  kubectl wait provider.pkg/provider-nimbus-storage --for=delete

  # Read the logs of the manager and of the controller
  tail ${quoted(join(dir, 'xfam.log'))} ${quoted(join(dir, 'provider-nimbus-storage.log'))}`;
}
