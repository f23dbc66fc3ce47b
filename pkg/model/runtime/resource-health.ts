// Tallies the Synced condition of managed resources, and recognises creates that a provider has in flight. A tally is
// fed one object at a time and has a bounded size, however many resources there are.
import { z } from 'zod';
import { timestamp } from '../../../apis/conditions.ts';
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { annotationOf } from '../../../apis/metadata.ts';
import { count, listOf } from '../../util/text.ts';
import { quoteProviderText } from './pods.ts';

const CREATE_PENDING = 'crossplane.io/external-create-pending';
const CREATE_SUCCEEDED = 'crossplane.io/external-create-succeeded';
const CREATE_FAILED = 'crossplane.io/external-create-failed';

/** Upjet gives an asynchronous operation an hour, so an older create is no longer running. */
const LONGEST_CREATE_MS = 3_600_000;
/** How long a restart waits for creates in flight, unless another deadline is given. */
export const CREATE_DEADLINE_MS = 600_000;

/** Limits the size of a baseline, which is stored in an annotation. */
const MAX_REMEMBERED_FAILURES = 1000;
const MAX_DISTINCT_ERRORS = 200;
const MAX_NAMED_CREATES = 3;

/** The state of a provider's resources before its pod was replaced. */
export const ResourceBaseline = z.object({
  takenAt: z.string(),
  synced: z.number(),
  /** The CRDs that had a Synced resource. */
  crds: z.array(z.string()),
  /** The first characters of the UIDs of resources that were not Synced. */
  failing: z.array(z.string()),
  /** How many more resources were not Synced than `failing` has room for. */
  moreFailing: z.number(),
});
export type ResourceBaseline = z.infer<typeof ResourceBaseline>;

export interface ResourceHealth {
  readonly synced: number;
  /** Resources with Synced=False, paused ones aside. */
  readonly notSynced: number;
  /** Of those, the ones that were Synced in the baseline that was given. */
  readonly regressed: number;
  /** The commonest message of the regressed resources or, with no baseline given, of all that are not Synced. */
  readonly commonestError?: string;
  /** The creates in flight: their number, and the kind and name of the first few. */
  readonly creating: { readonly count: number; readonly names: readonly string[] };
  /** By CRD: why its objects could not be listed. */
  readonly unreadable: ReadonlyMap<string, string>;
  /** This reading, as the baseline for later ones. */
  readonly baseline: ResourceBaseline;
}

export interface TallyOptions {
  readonly now: Date;
  readonly baseline?: ResourceBaseline;
}

const ManagedResource = z.object({
  spec: z.object({ forProvider: z.unknown().optional() }).optional().catch(undefined),
  status: z
    .object({
      atProvider: z.record(z.string(), z.unknown()).optional().catch(undefined),
      conditions: z
        .array(
          z.object({
            type: z.string(),
            status: z.string(),
            reason: z.string().optional(),
            message: z.string().optional(),
          }),
        )
        .optional(),
    })
    .optional()
    .catch(undefined),
});
type ManagedResource = z.infer<typeof ManagedResource>;

export class ResourceTally {
  readonly #options: TallyOptions;
  readonly #failedBefore: ReadonlySet<string>;
  readonly #counts = { synced: 0, notSynced: 0, regressed: 0, creating: 0, moreFailing: 0 };
  readonly #syncedCrds = new Set<string>();
  readonly #failing: string[] = [];
  readonly #creating: string[] = [];
  /** By error with its identifiers blanked: how often it occurs, and its first message. */
  readonly #errors = new Map<string, { times: number; readonly message: string }>();

  constructor(options: TallyOptions) {
    this.#options = options;
    this.#failedBefore = new Set(options.baseline?.failing);
  }

  add(crd: string, object: KubeObject): void {
    const resource = ManagedResource.parse(object);
    const { name, uid = '', creationTimestamp } = object.metadata;
    if (isCreateInFlight(object, resource, this.#options.now) && this.#counts.creating++ < MAX_NAMED_CREATES)
      this.#creating.push(`${object.kind} ${name}`);

    const synced = findCondition(resource, 'Synced');
    if (synced?.status === 'True') {
      this.#counts.synced++;
      this.#syncedCrds.add(crd);
      return;
    }
    // ProviderConfigs and their usages have neither field.
    if (!synced && resource.spec?.forProvider === undefined) return;
    const id = uid.slice(0, 8);
    if (this.#failing.length < MAX_REMEMBERED_FAILURES) this.#failing.push(id);
    else this.#counts.moreFailing++;
    if (synced?.status !== 'False' || synced.reason === 'ReconcilePaused') return;

    this.#counts.notSynced++;
    // lastTransitionTime cannot tell old failures from new ones: providers reset it whenever the message changes.
    const { baseline } = this.#options;
    if (baseline && (this.#failedBefore.has(id) || (creationTimestamp ?? '') > baseline.takenAt)) return;
    if (baseline) this.#counts.regressed++;
    this.#countError(synced.message ?? synced.reason ?? 'no message', name);
  }

  result(unreadable: ReadonlyMap<string, string> = new Map()): ResourceHealth {
    const { synced, notSynced, regressed, creating, moreFailing } = this.#counts;
    const [commonest] = [...this.#errors.values()].sort((a, b) => b.times - a.times);
    const takenAt = timestamp(this.#options.now);
    return {
      synced,
      notSynced,
      regressed: Math.max(0, regressed - (this.#options.baseline?.moreFailing ?? 0)),
      commonestError: commonest && quoteProviderText(commonest.message),
      creating: { count: creating, names: this.#creating },
      unreadable,
      baseline: { takenAt, synced, crds: [...this.#syncedCrds].sort(), failing: this.#failing, moreFailing },
    };
  }

  /** Messages count as one error if they differ only in the resource's name, quoted text and words with digits. */
  #countError(fullMessage: string, name: string): void {
    const message = fullMessage.slice(0, 1000);
    const pattern = message.replace(/"[^"]*"|[\w.-]+/g, (word) => (word === name || /["\d]/.test(word) ? '*' : word));
    const known = this.#errors.get(pattern);
    if (known) known.times++;
    else if (this.#errors.size < MAX_DISTINCT_ERRORS) this.#errors.set(pattern, { times: 1, message });
  }
}

/**
 * Whether stopping the provider now could lose the ID of an external resource.
 *
 * crossplane-runtime sets the pending annotation before a create, and the succeeded or failed one after it. Upjet
 * reports success at once and creates in the background. Until its next observation, the resource is then Creating with
 * an empty status.atProvider or, with the Terraform CLI, has the condition AsyncOperation=Ongoing.
 */
function isCreateInFlight(object: KubeObject, resource: ManagedResource, now: Date): boolean {
  const annotatedTime = (key: string) => Date.parse(annotationOf(object, key) ?? '') || 0;
  const began = annotatedTime(CREATE_PENDING);
  if (now.getTime() - began > LONGEST_CREATE_MS) return false;
  const synced = findCondition(resource, 'Synced');
  if (began > Math.max(annotatedTime(CREATE_SUCCEEDED), annotatedTime(CREATE_FAILED))) {
    // A provider names the annotation in its error when an earlier pod left the create unfinished.
    return !synced?.message?.includes(CREATE_PENDING);
  }
  if (findCondition(resource, 'Ready')?.reason !== 'Creating') return false;
  if (findCondition(resource, 'AsyncOperation')?.reason === 'Ongoing') return true;
  return synced?.status !== 'False' && Object.keys(resource.status?.atProvider ?? {}).length === 0;
}

function findCondition({ status }: ManagedResource, type: string) {
  return status?.conditions?.find((condition) => condition.type === type);
}

/** Such as `2 creates in flight (Bucket a and Bucket b)`. */
export function describeCreates({ creating }: ResourceHealth): string {
  const more = creating.count - creating.names.length;
  const names = listOf([...creating.names, ...(more > 0 ? [`${more} more`] : [])]);
  return `${count(creating.count, 'create')} in flight (${names})`;
}
