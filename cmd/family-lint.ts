// `xfam family lint`.
import { discoverRelease, newestIn, type Lister } from '../pkg/family/lint-targets.ts';
import { lint, lintUnbuilt, type LintReport } from '../pkg/family/lint.ts';
import { loadBuildable } from '../pkg/family/load.ts';
import { expandTargets, isTemplate, retargeted } from '../pkg/family/template.ts';
import type { Workshop } from '../pkg/family/workshop.ts';
import { listRepositories } from '../pkg/oci/catalog.ts';
import { openLayout } from '../pkg/oci/layout-archive.ts';
import { isTag } from '../pkg/oci/reference.ts';
import type { RegistryClient } from '../pkg/oci/registry.ts';
import { groupBy } from '../pkg/util/collections.ts';
import { UsageError, UserError } from '../pkg/util/errors.ts';
import { wrap } from '../pkg/util/layout.ts';
import { count, listOf } from '../pkg/util/text.ts';
import { inWorkshop, type FamilyFlags } from './family-workshop.ts';
import { columns, print, printJson } from './terminal.ts';

export interface LintFlags extends FamilyFlags {
  readonly filename?: string;
  readonly to?: string;
  readonly tag?: string;
  readonly services?: readonly string[];
  readonly from?: string;
  readonly previous?: string;
  readonly maxCrds: number;
  readonly strict?: boolean;
}

export async function lintFamily(targets: readonly string[], flags: LintFlags): Promise<void> {
  const { filename, from, previous } = flags;
  if (filename && targets.length > 0) throw new UsageError('Give packages or a family file, not both.');
  if (!filename && (flags.to ?? flags.tag)) throw new UsageError('--to and --tag go with a family file.');
  if (!filename && !from && targets.length === 0) {
    throw new UsageError('Name packages, or give a family file with -f, or a layout with --from.');
  }
  if (previous !== undefined && !isTag(previous)) throw new UsageError('--previous takes a version such as v1.20.0.');

  const report = await inWorkshop(flags, (workshop, registries) => check(targets, flags, workshop, registries));
  if (flags.output === 'json') printJson(report);
  else print(describe(report));
  if (report.findings.some(({ severity }) => flags.strict || severity === 'error')) process.exitCode = 1;
}

async function check(targets: readonly string[], flags: LintFlags, workshop: Workshop, registries: RegistryClient) {
  const { filename, services, from, previous, maxCrds } = flags;
  const layout = from ? await openLayout(from, workshop.spool) : undefined;
  const request = { previous, maxCrds, history: previous === 'none' ? [] : [layout ?? [], registries].flat() };
  if (filename) {
    const buildable = await loadBuildable(filename, process.stdin);
    if (buildable.kind !== 'family') throw new UserError(`${buildable.file} describes one package, not a family.`);
    return lintUnbuilt({ ...buildable.spec, to: retargeted(buildable.spec.to, flags) }, request, workshop);
  }

  const source = layout ?? registries;
  const list: Lister = async (reference) =>
    layout ? layout.repositoriesOf(reference.registry) : listRepositories(registries.repository(reference));
  const open = services ? [] : targets.filter(isTemplate);
  const references = expandTargets(
    targets.filter((target) => !open.includes(target)),
    services,
  );
  for (const template of open) references.push(...(await discoverRelease(template, source, list)));
  if (layout && targets.length === 0) references.push(...newestIn(layout));
  return lint({ ...request, references: [...new Set(references)] }, { ...workshop, source });
}

function describe({ packages, findings }: LintReport): string {
  const sections = [...groupBy(findings, (finding) => finding.package)].map(([reference, own]) => {
    const lines = own.map(({ severity, rule, message }) =>
      wrap(`${severity} ${rule}: ${message}`, columns(), '  ', '    '),
    );
    return [reference, ...lines].join('\n');
  });
  const errors = findings.filter(({ severity }) => severity === 'error').length;
  const crds = packages.reduce((sum, item) => sum + item.crds, 0);
  const versions = [...new Set(packages.flatMap(({ previous }) => previous ?? []))];
  const checked = `${count(packages.length, 'package')} with ${count(crds, 'CRD')}`;
  const compared = `compared with ${listOf(versions) || 'no earlier release'}`;
  const verdict = `${count(errors, 'error')}, ${count(findings.length - errors, 'warning')}`;
  return [...sections, `${checked}, ${compared}: ${verdict}.`].join('\n\n');
}
