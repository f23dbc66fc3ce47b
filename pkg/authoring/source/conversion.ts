// Turns a CRD's conversion webhook on, as upjet's repositories do with kustomize.
import type { CustomResourceDefinition } from '../../../apis/crd.ts';
import { stringifyJson } from '../../util/json.ts';
import { parseYaml } from '../../util/yaml/parse.ts';

/** The installer adds the Service and its CA. */
export const WEBHOOK_CONVERSION = {
  strategy: 'Webhook',
  webhook: { clientConfig: { service: { path: '/convert' } }, conversionReviewVersions: ['v1'] },
};

/** The `spec:` line, and the indentation of the first key below it. */
const BLOCK_SPEC = /^spec:[ \t]*(?:#.*)?(\r?\n)(?=(?:[ \t]*(?:#.*)?\r?\n)*( +)\w)/m;
/** JSON may hold these as they are, and YAML may not. */
const UNPRINTABLE = /[\x7f-\x9f\u2028\u2029\ufffe\uffff]/g;

/** Where the layout allows, one line is added and every other byte stays. `crd` is what `text` holds or describes. */
export function withConversionWebhook(text: string, crd: CustomResourceDefinition): string {
  if (!('conversion' in crd.spec) && BLOCK_SPEC.test(text)) {
    return text.replace(BLOCK_SPEC, `$&$2conversion: ${JSON.stringify(WEBHOOK_CONVERSION)}$1`);
  }
  const written = parseYaml(text) as CustomResourceDefinition;
  const json = stringifyJson({ ...written, spec: { ...written.spec, conversion: WEBHOOK_CONVERSION } });
  return json.replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}
