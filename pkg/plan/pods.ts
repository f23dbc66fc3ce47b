// What a forecast means for the providers' pods, from the Deployments that the controller would render.
import type * as k8s from '@kubernetes/client-node';
import type { Deployment } from '../../apis/builtin.ts';
import type { ImageConfig } from '../../apis/image-config.ts';
import { keyOf } from '../../apis/package.ts';
import type { Problem } from '../../apis/reasons.ts';
import { servingRevision, type Revision } from '../../apis/revision.ts';
import { RUNTIME_CONFIGS } from '../../apis/runtime-config.ts';
import { renderDeployment } from '../runtime/deployment.ts';
import { hasNothingToRun, runtimeSettings } from '../runtime/settings.ts';
import { sameJson } from '../util/hash.ts';
import { revisionFor, servingAfter, type Course } from './course.ts';
import type { Forecast } from './forecast.ts';
import { ofKind, type Declared } from './kinds.ts';
import type { Load, Notice, PodChange, Totals } from './model.ts';
import type { Scene } from './scene.ts';

/** The Deployment of a revision, why it cannot be built, or undefined if there is nothing to run. */
type Renderer = (revision: Revision | undefined) => Deployment | string | undefined;

/** Both managers make this one when they start. */
const DEFAULT_CONFIG = RUNTIME_CONFIGS.parse({
  apiVersion: '',
  kind: RUNTIME_CONFIGS.kind,
  metadata: { name: 'default' },
});

function rendererFor(objects: ReadonlyMap<string, Declared>, namespace: string): Renderer {
  const imageConfigs: ImageConfig[] = ofKind(objects.values(), 'ImageConfig');
  const runtimeConfig = (name: string) => {
    const config = objects.get(`${RUNTIME_CONFIGS.kind}/${name}`);
    return config?.kind === 'DeploymentRuntimeConfig' ? config : name === 'default' ? DEFAULT_CONFIG : undefined;
  };
  return (revision) => {
    if (revision?.kind !== 'ProviderRevision' || hasNothingToRun(revision)) return undefined;
    const settings = runtimeSettings(revision, { imageConfigs, runtimeConfig });
    return typeof settings === 'string' ? settings : renderDeployment(settings, namespace);
  };
}

export function runtimeProblem(course: Course, { objects, namespace }: Scene): Problem | undefined {
  const rendered = rendererFor(objects, namespace)(revisionFor(course));
  return typeof rendered === 'string' ? { reason: 'RuntimeMisconfigured', message: rendered } : undefined;
}

export interface Pods {
  readonly changes: readonly PodChange[];
  readonly totals: Totals['runtimes'];
  /** For the runtimes that the files leave without valid settings. */
  readonly notices: readonly Notice[];
}

export function podsOf({ courses, removals }: Forecast, scene: Scene): Pods {
  const { cluster, objects, namespace } = scene;
  const [renderBefore, renderAfter] = [rendererFor(cluster.objects, namespace), rendererFor(objects, namespace)];
  const notices: Notice[] = [];
  const built = (rendered: ReturnType<Renderer>) => (typeof rendered === 'string' ? undefined : rendered);
  const pairs = [
    ...courses.map((course) => {
      const [before, after] = [renderBefore(course.serving), renderAfter(servingAfter(course, scene))];
      if (typeof after !== 'string') return { key: course.key, before: built(before), after };
      notices.push({
        severity: before === after ? 'warning' : 'hold',
        code: 'RuntimeMisconfigured',
        subject: course.key,
        message: after,
      });
      // A Deployment that can no longer be built is left as it is.
      return { key: course.key, before: built(before), after: course.heading === 'stay' ? built(before) : undefined };
    }),
    ...removals
      .filter(({ hold }) => !hold)
      .map(({ pkg }) => {
        const before = renderBefore(servingRevision(cluster.revisionsOf(keyOf(pkg))));
        return { key: keyOf(pkg), before: built(before), after: undefined };
      }),
  ];
  const changes = pairs.flatMap(({ key, before, after }): PodChange[] => {
    const action = actionBetween(before, after);
    return action ? [{ action, package: key, before: loadOf([before]), after: loadOf([after]) }] : [];
  });
  const totals = { before: loadOf(pairs.map(({ before }) => before)), after: loadOf(pairs.map(({ after }) => after)) };
  return { changes, totals, notices };
}

function actionBetween(before: Deployment | undefined, after: Deployment | undefined): PodChange['action'] | undefined {
  if (!before || !after) return after ? 'add' : before && 'remove';
  if (before.metadata.name !== after.metadata.name || !sameJson(before.spec?.template, after.spec?.template))
    return 'restart';
  return before.spec?.replicas === after.spec?.replicas ? undefined : 'scale';
}

function loadOf(deployments: readonly (Deployment | undefined)[]): Load {
  const specs = deployments.flatMap((deployment) => deployment?.spec ?? []);
  return {
    pods: sum(specs.map(({ replicas = 1 }) => replicas)),
    memoryBytes: sum(specs.map(({ replicas = 1, template }) => replicas * memoryRequestOf(template.spec))),
  };
}

/** As the scheduler counts: sidecars add up, other init containers run one at a time, and a limit stands in for a request. */
export function memoryRequestOf(pod: k8s.V1PodSpec | undefined): number {
  const request = ({ resources }: Pick<k8s.V1Container, 'resources'>) =>
    bytesOf(resources?.requests?.['memory'] ?? resources?.limits?.['memory']);
  let [sidecars, peak] = [0, 0];
  for (const container of pod?.initContainers ?? []) {
    peak = Math.max(peak, sidecars + request(container));
    if (container.restartPolicy === 'Always') sidecars += request(container);
  }
  return (
    bytesOf(pod?.resources?.requests?.['memory']) || Math.max(peak, sidecars + sum(pod?.containers.map(request) ?? []))
  );
}

/** Of a Kubernetes quantity, such as `512Mi`, `1.5G` or `1e9`. Anything else counts as nothing. */
function bytesOf(quantity: string | number | undefined): number {
  const [, amount = '0', prefix = '', binary] =
    /^\+?([\d.]+(?:[eE][-+]?\d+)?)(?:([mkKMGTPE])(i)?)?$/.exec(String(quantity)) ?? [];
  const power = prefix === 'm' ? -1 : prefix === '' ? 0 : 'KMGTPE'.indexOf(prefix.toUpperCase()) + 1;
  return Math.ceil(Number(amount) * (binary ? 1024 : 1000) ** power) || 0;
}

function sum(amounts: readonly number[]): number {
  return amounts.reduce((total, amount) => total + amount, 0);
}
