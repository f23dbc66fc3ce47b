// The API server's rules for names, labels and annotations, checked before anything is sent.
import { toDnsLabel } from '../../../apis/names.ts';
import { isMapping, valueAt, type Document } from './document.ts';
import type { Path, FileProblem } from './problems.ts';

const SUBDOMAIN = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;
const LABEL_VALUE = /^([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?$/;

export const LABEL_VALUE_RULE = 'at most 63 letters, digits, "-", "_" or ".", with a letter or digit at each end';

export function isLabelValue(text: string): boolean {
  return LABEL_VALUE.test(text);
}

/** Reports a name, label or annotation key that the API server would refuse. */
export function metadataProblems(document: Document): FileProblem[] {
  const problems: FileProblem[] = [];
  const report = (path: Path, message: string) => problems.push({ ...document.locate(['metadata', ...path]), message });
  const name = valueAt(document.value, ['metadata', 'name']);
  if (typeof name === 'string' && !isSubdomain(name)) {
    const meant = toDnsLabel(
      name
        .normalize('NFKD')
        .toLowerCase()
        .replace(/[_\s]+/g, '-'),
    );
    const rule = 'a name has at most 253 lower-case letters, digits, "-" or "."';
    report(
      ['name'],
      `metadata.name cannot be ${JSON.stringify(name)}: ${rule}.${meant && ` Did you mean "${meant}"?`}`,
    );
  }
  for (const field of ['labels', 'annotations']) {
    const entries = valueAt(document.value, ['metadata', field]);
    for (const [key, value] of Object.entries(isMapping(entries) ? entries : {})) {
      if (!isQualifiedName(field === 'labels' ? key : key.toLowerCase())) {
        report([field, key], `"${key}" cannot be a key of ${field}. After any "domain/", use ${LABEL_VALUE_RULE}.`);
      }
      if (field === 'labels' && typeof value === 'string' && !isLabelValue(value)) {
        report([field, key], `The label ${key} cannot be "${value}". Use ${LABEL_VALUE_RULE}.`);
      }
    }
  }
  return problems;
}

function isSubdomain(text: string): boolean {
  return text.length <= 253 && SUBDOMAIN.test(text);
}

function isQualifiedName(key: string): boolean {
  const [name = '', prefix, ...rest] = key.split('/').reverse();
  return name !== '' && isLabelValue(name) && (prefix === undefined || isSubdomain(prefix)) && rest.length === 0;
}
