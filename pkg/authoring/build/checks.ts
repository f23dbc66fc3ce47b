// The checks of a single package. `lint` reports their findings, and every command that publishes runs them first.
import { hasCapability, type MetaKind, type PackageMeta } from '../../../apis/package-meta.ts';
import { closest } from '../../format/manifests/problems.ts';
import { UserError } from '../../util/errors.ts';
import { listOf } from '../../util/text.ts';
import { definitionsIn, type PackageDocuments, type StoredObject } from '../source/documents.ts';
import { lintError, lintWarning, type LintFinding } from '../source/lint-rules.ts';

const CAPABILITIES: Readonly<Record<MetaKind, readonly string[]>> = {
  Provider: ['safe-start'],
  Function: ['composition', 'operation'],
  Configuration: [],
};

const MOST_LINES = 10;

/** The lint findings about one package's CRDs or XRDs and its capabilities. */
export function checkPackage(item: PackageDocuments): LintFinding[] {
  const definitions = installedDefinitions(item);
  const error = (rule: 'invalid-crd' | 'missing-conversion') => (text: string) => lintError(rule, item.reference, text);
  return [
    ...definitions.flatMap(describeInvalid).map(error('invalid-crd')),
    ...definitions.flatMap((it) => describeUnconverted([it])).map(error('missing-conversion')),
    ...misspeltCapabilities(item.meta).map((text) => lintWarning('misspelt-capability', item.reference, text)),
  ];
}

/** Throws for a CRD or XRD that the API server would refuse or whose objects would lose fields, and warns of misspelt capabilities. */
export function checkBeforePublishing(packages: readonly PackageDocuments[], warn: (text: string) => void): void {
  const definitions = packages.flatMap(installedDefinitions);
  const invalid = [...describeUnconverted(definitions), ...definitions.flatMap(describeInvalid)];
  if (invalid.length > 0) {
    const rest = invalid.length > MOST_LINES ? [`xfam family lint shows ${invalid.length - MOST_LINES} more.`] : [];
    throw new UserError([...invalid.slice(0, MOST_LINES), ...rest].join('\n'));
  }
  const misspelt = new Set(packages.flatMap(({ meta }) => misspeltCapabilities(meta)));
  for (const text of misspelt) warn(text);
}

/** The CRDs or XRDs that a package installs. A Function's CRDs only describe its input, and are not installed. */
function installedDefinitions(item: PackageDocuments): StoredObject[] {
  return item.meta.kind === 'Function' ? [] : definitionsIn(item);
}

function describeInvalid({ name, place, problems }: StoredObject): string[] {
  if (problems.length === 0) return [];
  const rest = problems.length > 3 ? [`and ${problems.length - 3} more`] : [];
  return [`No API server would take ${name} (${place}): ${[...problems.slice(0, 3), ...rest].join('; ')}.`];
}

function describeUnconverted(definitions: readonly StoredObject[]): string[] {
  const [first, ...others] = definitions.filter(({ unconverted }) => unconverted);
  if (!first) return [];
  const rest = others.length > 0 ? ` The same goes for ${listOf(others.map(({ name }) => name))}.` : '';
  const remedy = first.crd
    ? 'If the provider serves the webhook, as upjet providers do, give --conversion-webhook, or conversionWebhook: true in family.yaml.'
    : 'Give every served version the same fields.';
  return [
    `${first.name} has no conversion webhook, and its versions ${first.unconverted}, so objects would lose fields.${rest} ${remedy}`,
  ];
}

/** A warning for each capability that is close to a known one. Other unknown capabilities are allowed. */
function misspeltCapabilities({ kind, capabilities }: PackageMeta): string[] {
  return capabilities.flatMap((written) => {
    const meant = closest(written, CAPABILITIES[kind]);
    if (!meant || hasCapability([written], meant)) return [];
    return [`Crossplane knows no capability "${written}", and ignores it. Did you mean "${meant}"?`];
  });
}
