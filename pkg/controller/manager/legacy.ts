// Providers that still name a ControllerConfig. xfam would start their pods without its settings, such as credentials.
import { z } from 'zod';
import { CRDS } from '../../../apis/builtin.ts';
import { objectOf, PKG_GROUP } from '../../../apis/kind.ts';
import { NameReference } from '../../../apis/kubernetes.ts';
import { PROTECTION_FINALIZER } from '../../../apis/marks.ts';
import { PROVIDERS } from '../../../apis/package.ts';
import { childOf, whenAborted } from '../../kube/timing.ts';
import { listOf } from '../../util/text.ts';
import type { Context } from '../context.ts';

const LegacyProvider = objectOf('Provider', { spec: z.object({ controllerConfigRef: NameReference.optional() }) });

const REMEDY = 'Run xfam doctor --fix to move its settings to a DeploymentRuntimeConfig.';

/**
 * Holds a takeover back until no Provider names a ControllerConfig. Where xfam has managed packages before, one such
 * Provider must not stop the others, so it only gets a warning.
 */
export async function awaitConversion({ caches, events, log, signal }: Context): Promise<void> {
  if (!(await caches.metadata(CRDS)).get(`controllerconfigs.${PKG_GROUP}`)) return;
  // The signal keeps this cache apart from the shared one, whose schema drops the field.
  const providers = await caches.objects({ ...PROVIDERS, parse: (raw) => LegacyProvider.parse(raw) }, { signal });
  const takenOver = providers.list().some(({ metadata }) => metadata.finalizers?.includes(PROTECTION_FINALIZER));
  const unconverted = () => providers.list().filter(({ spec }) => spec.controllerConfigRef);
  const waiting = childOf(signal);

  function review(changed: readonly z.infer<typeof LegacyProvider>[]): void {
    if (takenOver || unconverted().length === 0) waiting.abort();
    for (const provider of changed) {
      const name = provider.spec.controllerConfigRef?.name;
      if (name) events.warning(provider, 'ControllerConfig', `xfam does not read ControllerConfig ${name}. ${REMEDY}`);
    }
  }
  providers.subscribe((after, before) =>
    review(after && after.metadata.generation !== before?.metadata.generation ? [after] : []),
  );
  review(providers.list());
  if (!waiting.signal.aborted) {
    const names = unconverted().map(({ metadata }) => metadata.name);
    log.error(`Not taking over while a Provider has spec.controllerConfigRef. ${REMEDY}`, { providers: listOf(names) });
  }
  await whenAborted(waiting.signal);
  signal.throwIfAborted();
}
