// `xfam family lint`.
import { existsSync } from 'node:fs';
import { Command, Option } from 'commander';
import { lintFile, lintPublished, lintUnbuilt, type LintReport } from '../../pkg/authoring/lint/lint.ts';
import { discoverRelease, newestIn, type RepositoryLister } from '../../pkg/authoring/lint/targets.ts';
import type { BuildContext } from '../../pkg/authoring/source/context.ts';
import { loadSpec } from '../../pkg/authoring/source/load.ts';
import { holdsImages } from '../../pkg/authoring/source/source.ts';
import { openLayout } from '../../pkg/client/oci/layout-files.ts';
import { isTag } from '../../pkg/client/oci/reference.ts';
import type { RegistryClient } from '../../pkg/client/oci/registry.ts';
import { expandTargets, isTemplate, parsePackage, retargeted } from '../../pkg/format/family/template.ts';
import { groupBy } from '../../pkg/util/collections.ts';
import { UsageError } from '../../pkg/util/errors.ts';
import { wrap } from '../../pkg/util/layout.ts';
import { count, listOf } from '../../pkg/util/text.ts';
import { withBuildContext, withSourceFlags, type SourceFlags } from '../shared/authoring.ts';
import { listed, wholeNumber, withExamples } from '../shared/options.ts';
import { columns, print, printJson } from '../shared/terminal.ts';
import { EXAMPLE_TEMPLATE, type FamilyFlags } from './flags.ts';
import { withFlags } from './spec.ts';

interface LintFlags extends FamilyFlags, SourceFlags {
  readonly filename?: string;
  readonly to?: string;
  readonly tag?: string;
  readonly services?: readonly string[];
  readonly from?: string;
  readonly previous?: string;
  readonly maxCrds: number;
  readonly strict?: boolean;
}

export function lintCommand(): Command {
  const command = new Command('lint')
    .description(
      'Check a release of a family or of one package, and compare it with the one before. Exits with 1 on an error.',
    )
    .argument('[packages...]', 'references, or a template with {service}')
    .addOption(
      new Option('-f, --filename <path>', 'a family file, a crossplane.yaml, their folder, or an .xpkg file').conflicts(
        ['from', 'services'],
      ),
    )
    .option('--to <reference>', "with -f: where it is published; for a family, a template that replaces the file's")
    .option('--tag <version>', "with -f: a version that replaces the file's")
    .option('--services <names>', "the services that the template stands for (default: the registry's list)", listed)
    .option('--from <path>', 'an OCI layout or archive to read in place of the registry')
    .option('--previous <version>', 'the version to compare with, or "none" (default: the one before)')
    .option('--max-crds <number>', 'warn of a service with more CRDs', wholeNumber, 100)
    .option('--strict', 'exit with 1 on a warning too')
    .action(lintFamily);
  return withExamples(withSourceFlags(command), {
    'Check a release before it is published': 'xfam family lint -f family.yaml',
    'Check one package': 'xfam family lint -f package --to registry.example.org/acme/provider-dns:v0.3.0',
    'Check a published release': `xfam family lint ${EXAMPLE_TEMPLATE} --services s3,ec2,rds`,
  });
}

async function lintFamily(targets: readonly string[], flags: LintFlags): Promise<void> {
  const { filename, from, previous } = flags;
  const [first = '', second] = targets;
  if (!filename && !from && !second && existsSync(first)) return lintFamily([], { ...flags, filename: first });
  if (filename && targets.length > 0) throw new UsageError('Give packages or a file, not both.');
  if (!filename && (flags.to ?? flags.tag ?? flags.ignore ?? flags.conversionWebhook)) {
    throw new UsageError('--to, --tag, --ignore and --conversion-webhook go with -f.');
  }
  if (!filename && !from && targets.length === 0) {
    throw new UsageError('Name packages, or give a file or folder with -f, or a layout with --from.');
  }
  if (previous !== undefined && !isTag(previous)) throw new UsageError('--previous takes a version such as v1.20.0.');

  const report = await withBuildContext(flags, (context, registries) => check(targets, flags, context, registries));
  if (flags.output === 'json') printJson(report);
  else print(describe(report));
  if (report.findings.some(({ severity }) => flags.strict || severity === 'error')) process.exitCode = 1;
}

async function check(targets: readonly string[], flags: LintFlags, context: BuildContext, registries: RegistryClient) {
  const { filename, services, from, previous, maxCrds } = flags;
  const layout = from ? await openLayout(from, context.spool) : undefined;
  const options = { previous, maxCrds, history: previous === 'none' ? [] : [layout ?? [], registries].flat() };
  if (filename && (await holdsImages(filename))) {
    const to = flags.to && retargeted(flags.to, flags);
    if (to) parsePackage(to, { tagged: true });
    return lintFile(filename, to, options, context);
  }
  if (filename) return lintUnbuilt(withFlags(await loadSpec(filename, process.stdin), flags), options, context);

  const source = layout ?? registries;
  const list: RepositoryLister = async (reference) =>
    layout ? layout.repositoriesOf(reference.registry) : registries.repository(reference).catalog();
  const open = services ? [] : targets.filter(isTemplate);
  const references = expandTargets(
    targets.filter((target) => !open.includes(target)),
    services,
  );
  for (const template of open) references.push(...(await discoverRelease(template, source, list)));
  if (layout && targets.length === 0) references.push(...newestIn(layout));
  const isFamily = targets.some(isTemplate) || undefined;
  return lintPublished([...new Set(references)], { ...options, isFamily }, { ...context, source });
}

function describe({ packages, findings, accepted }: LintReport): string {
  const entries = [
    ...findings.map((it) => ({ ...it, text: `${it.severity} ${it.rule}: ${it.message}` })),
    ...accepted.map((it) => ({ ...it, text: `accepted: ${it.message} Reason: ${it.reason}` })),
  ];
  const sections = [...groupBy(entries, (entry) => entry.package)].map(([reference, own]) =>
    [reference, ...own.map(({ text }) => wrap(text, columns(), '  ', '    '))].join('\n'),
  );
  const errors = findings.filter(({ severity }) => severity === 'error').length;
  const crds = packages.reduce((sum, item) => sum + item.crds, 0);
  const versions = [...new Set(packages.flatMap(({ previous }) => previous ?? []))];
  const checked = `${count(packages.length, 'package')} with ${count(crds, 'CRD')}`;
  const compared = `compared with ${listOf(versions) || 'no earlier release'}`;
  const totals = `${count(errors, 'error')}, ${count(findings.length - errors, 'warning')}`;
  return [...sections, `${checked}, ${compared}: ${totals}.`].join('\n\n');
}
