// Strict schemas for the fields of a meta document. Package managers check less, and fail later or ignore the mistake.
import { z } from 'zod';
import { DependsOn } from '../../../apis/package-meta.ts';
import { isDigest, splitReference, tryParseReference } from '../../client/oci/reference.ts';
import { fillTemplate } from '../../format/family/template.ts';
import { parseConstraint } from '../../model/solver/constraint.ts';

const WORD = '[A-Za-z0-9]([\\w.-]{0,61}[A-Za-z0-9])?';
const DNS_NAME = '[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?';
const KEY = new RegExp(`^(${DNS_NAME}/)?${WORD}$`);
const WORD_RULE = 'up to 63 letters, digits and "-_."';

export const ObjectName = z.string().regex(new RegExp(`^${DNS_NAME}$`), 'use lower-case letters, digits and "-."');

/**
 * A schema for labels or annotations. They are copied to the package's revision, so their keys must be valid in
 * Kubernetes.
 */
function metadataMap(value: z.ZodString) {
  return z.record(z.string(), value).superRefine((map, context) => {
    for (const key of Object.keys(map).filter((name) => !KEY.test(name))) {
      context.addIssue({ code: 'custom', path: [key], message: `a key is ${WORD_RULE}, maybe after "example.org/"` });
    }
  });
}

const LABEL_VALUE = new RegExp(`^(${WORD})?$`);
export const Labels = metadataMap(z.string().regex(LABEL_VALUE, `use ${WORD_RULE}`));
export const TemplatedLabels = metadataMap(
  z.string().refine((value) => LABEL_VALUE.test(fillTemplate(value, 's')), `use ${WORD_RULE}`),
);
export const Annotations = metadataMap(z.string());

const CONSTRAINT_RULE = 'not a version constraint such as ">=v1.2.0"';
export const VersionConstraint = z.string().refine(parseConstraint, CONSTRAINT_RULE);
const DependencyVersion = z.string().refine((text) => isDigest(text) || parseConstraint(text), CONSTRAINT_RULE);

const DependencyRepository = z
  .string()
  .refine(
    (text) => tryParseReference(text) && splitReference(text).source === text,
    'write it like registry.example.org/org/name, and put any tag or digest in "version"',
  );

export const Dependencies = z.array(
  DependsOn.extend({
    version: DependencyVersion,
    package: DependencyRepository.optional(),
    configuration: DependencyRepository.optional(),
    provider: DependencyRepository.optional(),
    function: DependencyRepository.optional(),
  }),
);
