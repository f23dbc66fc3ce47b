// The four modes of `xfam migrate` that use a cluster. Each resolves to the text that the command prints last.
import type { Migration } from '../../../apis/migration.ts';
import { PROVIDERS } from '../../../apis/package.ts';
import { memberNames, Journal, monolithName } from '../../cluster/migration-journal.ts';
import { readClusterState } from '../../cluster/read.ts';
import { UsageError, UserError, refuse } from '../../util/errors.ts';
import { table } from '../../util/layout.ts';
import { listOf, count } from '../../util/text.ts';
import { bumpResourceVersions } from './actions.ts';
import { forwardSteps, LAST_STEP } from './forward.ts';
import { assertFolderUsable, checkPhaseApplied, writePhases } from './gitops.ts';
import { findPhase, listPhases } from './phases.ts';
import { planMigration, type MigrationPlan, type MigrationRequest } from './plan.ts';
import { ROLLBACK_REFUSED, checkRollback, rollbackSteps } from './rollback.ts';
import { type Risk, describeOutage, runSteps, type Session, type MigrationStep } from './session.ts';
import { describeAccounts, type MigrationSummary } from './summary.ts';

export interface MigrateOptions extends Omit<MigrationRequest, 'template' | 'mode'> {
  /** May be left out once the migration has a record. */
  readonly template: string | undefined;
  readonly dryRun: boolean;
  readonly finalize: boolean;
}

export interface Prompter {
  show(summary: MigrationSummary): void;
  /** Throws unless the user agrees. */
  confirm(question: string): Promise<void>;
  /** Like `confirm`, but `--yes` does not answer it. Undefined without a terminal. */
  readonly confirmInteractively?: (question: string) => Promise<void>;
}

/** Plans and starts a direct migration, or resumes the recorded one. Plans again if a service or `--trim` is added. */
export async function migrate(session: Session, options: MigrateOptions, prompter: Prompter): Promise<string> {
  let journal = await openDirectJournal(session, options);
  const isResumed = journal !== undefined;
  const isMember = (service: string) => journal?.migration.members.some((member) => member.service === service);
  const isTrimAdded = options.trim && !journal?.migration.trim && !journal?.migration.done.includes(LAST_STEP);
  if (!journal || isTrimAdded || !options.keep.every(isMember)) {
    const plan = await planMigration(session, buildRequest(options, 'direct', journal), journal?.migration);
    prompter.show(plan.summary);
    assertNoGitOpsSelfHeal(plan);
    if (options.dryRun) return 'Nothing was changed.';
    await confirmRisks(session, plan, prompter);
    await prompter.confirm(`Migrate ${options.monolith}${options.finalize ? ', and delete it' : ''}?`);
    if (journal) await journal.note({ ...plan.migration, rollingBack: undefined });
    else journal = await Journal.begin(session, plan.migration);
  } else {
    const { migration } = journal;
    const left = stepsLeft(forwardSteps(migration, options.finalize), migration.rollingBack ? [] : migration.done);
    if (left.length === 0) return describeOutcome(migration);
    if (options.dryRun) return describeSteps(left);
    await prompter.confirm(
      `${migration.rollingBack ? 'Give up the rollback, and go' : 'Go'} on with the migration of ${options.monolith}?`,
    );
    if (migration.rollingBack) await journal.note({ rollingBack: undefined, done: [] });
  }
  if (isResumed) await invalidateSuspendedCommands(session, journal);
  await runSteps(session, journal, forwardSteps(journal.migration, options.finalize));
  return describeOutcome(journal.migration);
}

/** Restores the monolith, deletes the members that the migration created, and deletes the migration record. */
export async function rollBack(session: Session, options: MigrateOptions, prompter: Prompter): Promise<string> {
  const journal = await openDirectJournal(session, options);
  if (!journal) {
    if (!(await session.kube.metadata(PROVIDERS).get(options.monolith))) throw noRecordError(session, options);
    return `No migration of ${options.monolith} is recorded in ${session.namespace}, so there is nothing to roll back.`;
  }
  const { migration } = journal;
  if (!migration.rollingBack) refuse(ROLLBACK_REFUSED, await checkRollback(session, migration));
  if (options.dryRun)
    return describeSteps(stepsLeft(rollbackSteps(migration), migration.rollingBack ? migration.done : []));
  await prompter.confirm(`Restore ${options.monolith}, and delete the Providers that the migration made?`);
  if (!migration.rollingBack) await journal.note({ rollingBack: true, done: [] });
  await invalidateSuspendedCommands(session, journal);
  await runSteps(session, journal, rollbackSteps(migration));
  await journal.discard();
  return `${options.monolith} runs again. ${describeOutage(journal.migration)}`;
}

/** Plans a migration and writes its phases to `folder` as manifests. Changes nothing in the cluster. */
export async function writeGitOps(
  session: Session,
  options: MigrateOptions,
  folder: string,
  prompter: Prompter,
): Promise<string> {
  await assertFolderUsable(folder, session.backupDir);
  const journal = await Journal.open(session, options.monolith);
  if (journal?.migration.mode === 'direct')
    throw new UserError(`${options.monolith} is being migrated directly. Finish that, or add --rollback.`);
  const plan = await planMigration(session, buildRequest(options, 'gitops', journal), journal?.migration);
  prompter.show(plan.summary);
  if (options.dryRun) return 'Nothing was written.';
  await confirmRisks(session, plan, prompter);
  const migration = await writePhases(session, plan, folder);
  return [
    `Wrote these phases to ${folder}. Commit each in place of the one before, the first in place of the monolith's manifest:`,
    table(listPhases(migration).map(({ name, purpose }) => [`  ${name}`, purpose])),
    `After each, wait until this succeeds: xfam migrate ${options.monolith} --verify PHASE`,
    `The backup is ${migration.backup}. Do not commit it.`,
  ].join('\n');
}

/** Throws unless the GitOps phase called `name` has taken effect in the cluster. */
export async function verifyPhase(session: Session, options: MigrateOptions, name: string): Promise<string> {
  const journal = await Journal.open(session, options.monolith);
  if (!journal)
    throw new UserError(`${noRecordError(session, options).message} It arrives when the first phase is synced.`);
  const phases = listPhases(journal.migration);
  const phase = findPhase(phases, name);
  const next = phases[phases.indexOf(phase) + 1];
  refuse(
    next ? `Do not commit ${next.name} yet` : 'The migration is not finished',
    await checkPhaseApplied(session, journal.migration, phase),
  );
  return `${phase.name} has taken effect. ${next ? `It is safe to commit ${next.name}.` : 'The migration is finished: remove record.yaml.'}`;
}

/** Makes the pending writes of an earlier `xfam migrate` fail, in case that process is only suspended. */
async function invalidateSuspendedCommands(session: Session, { migration }: Journal): Promise<void> {
  const names = [monolithName(migration), ...memberNames(migration)];
  await bumpResourceVersions(session.kube, await readClusterState(session), names);
}

/** Reads the record of a direct migration, if there is one. Throws if the record does not fit these options. */
async function openDirectJournal(session: Session, options: MigrateOptions): Promise<Journal | undefined> {
  const journal = await Journal.open(session, options.monolith);
  if (journal?.migration.mode === 'gitops') {
    throw new UserError(
      `${options.monolith} is being migrated through GitOps. Commit the next phase or, to go back, the previous one.`,
    );
  }
  if (!journal) return undefined;
  const { template, done, monolith, rollingBack } = journal.migration;
  const live = await session.kube.metadata(PROVIDERS).get(options.monolith);
  const where = `ConfigMap ${session.namespace}/${journal.object.metadata.name}`;
  if (live && live.metadata.uid !== monolith.uid && done.includes(LAST_STEP) && !rollingBack) {
    throw new UserError(
      `${options.monolith} was migrated and has been installed again. To migrate it anew, delete ${where}.`,
    );
  }
  if (options.template !== undefined && options.template !== template) {
    throw new UserError(
      `A migration of ${options.monolith} to ${template} is recorded. Go on with that --to, or use --rollback without --to.`,
    );
  }
  return journal;
}

function buildRequest(options: MigrateOptions, mode: Migration['mode'], journal?: Journal): MigrationRequest {
  const template = options.template ?? journal?.migration.template;
  if (template === undefined)
    throw new UsageError(
      'Say where the family is, as in --to registry.example.org/org/provider-aws-{service}:v1.21.0.',
    );
  return { ...options, template, mode };
}

/** Throws if Argo CD or Flux would revert the migration's changes to a package or an activation policy. */
function assertNoGitOpsSelfHeal({ found, healed }: MigrationPlan): void {
  const healers = [
    ...found.deployers.filter(({ heals }) => heals).map(({ name, of }) => `${name} would revert changes to ${of}.`),
    ...healed,
  ];
  const advice =
    'Add --gitops DIR to get the migration as commits. Or suspend the sync, and update the manifests afterwards.';
  refuse('Nothing was changed, because it would be undone', healers.length > 0 ? [...healers, advice] : []);
}

/**
 * Requires separate consent, which `--yes` does not give, if the members will not use the monolith's ServiceAccount, or
 * if kinds are dropped although some Compositions could not be read.
 */
async function confirmRisks({ accepted }: Session, { summary }: MigrationPlan, prompter: Prompter): Promise<void> {
  const confirmRisk = async (risk: Risk, question: string, refusal: string) => {
    if (accepted.includes(risk)) return;
    if (!prompter.confirmInteractively) throw new UserError(`Nothing was changed: ${refusal}, add --accept ${risk}.`);
    await prompter.confirmInteractively(question);
  };
  if (summary.serviceAccounts.changed) {
    const question = 'Do your cloud trust policies allow the new ServiceAccounts?';
    await confirmRisk('service-accounts', question, `${describeAccounts(summary)}. When they do`);
  }
  if (summary.unread.length > 0 && summary.crds.dropped.length > 0) {
    const dropped = count(summary.crds.dropped.length, 'kind');
    await confirmRisk(
      'unread-compositions',
      `Drop ${dropped}, although what could not be read may need them?`,
      `${dropped} would be dropped, but xfam could not read ${listOf(summary.unread, 3)}. Name the services that they need with --keep. When none is missing`,
    );
  }
}

function stepsLeft(steps: readonly MigrationStep[], done: readonly string[]): MigrationStep[] {
  return steps.filter(({ name }) => !done.includes(name));
}

function describeSteps(steps: readonly MigrationStep[]): string {
  return ['These steps would run:', ...steps.map(({ title }) => `  ${title}`)].join('\n');
}

function describeOutcome(migration: Migration): string {
  const { members, inventory, backup, done } = migration;
  const monolith = monolithName(migration);
  return [
    `${count(members.length, 'package')} took over ${count(inventory?.objects ?? 0, 'object')}. ${describeOutage(migration)}`,
    `The backup is ${backup}.`,
    done.includes(LAST_STEP)
      ? `${monolith} is deleted.`
      : `${monolith} is inactive. To delete it: xfam migrate ${monolith} --finalize`,
  ].join('\n');
}

function noRecordError({ namespace }: Session, { monolith }: MigrateOptions): UserError {
  return new UserError(`No migration of ${monolith} is recorded in ${namespace}.`);
}
