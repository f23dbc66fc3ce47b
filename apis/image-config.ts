// ImageConfig: mirrors, credentials, runtime settings and signature policies, by image prefix.
import { z } from 'zod';
import { defineKind, objectSchema, PKG_GROUP } from './kind.ts';
import { RuntimeConfigReference } from './package.ts';

export const CosignAuthority = z.object({
  name: z.string(),
  key: z
    .object({
      secretRef: z.object({ name: z.string(), key: z.string() }).describe('Where the PEM public key is.'),
      hashAlgorithm: z.string().default('sha256').describe('sha224, sha256, sha384 or sha512.'),
    })
    .optional(),
  keyless: z
    .object({
      identities: z.array(
        z.object({
          issuer: z.string().optional(),
          subject: z.string().optional(),
          issuerRegExp: z.string().optional(),
          subjectRegExp: z.string().optional(),
        }),
      ),
      insecureIgnoreSCT: z.boolean().optional(),
    })
    .optional(),
  attestations: z
    .array(z.object({ name: z.string(), predicateType: z.string() }))
    .optional()
    .describe('If given, a signed statement of one of these types takes the place of the signature.'),
});
export type CosignAuthority = z.infer<typeof CosignAuthority>;

export const ImageConfig = objectSchema('ImageConfig', {
  spec: z.object({
    matchImages: z
      .array(z.object({ type: z.enum(['Prefix']).default('Prefix'), prefix: z.string() }))
      .min(1)
      .describe('Prefixes, matched as plain text. For each setting, the longest match wins.'),
    rewriteImage: z.object({ prefix: z.string() }).optional().describe('Replaces the matched prefix.'),
    registry: z
      .object({
        authentication: z.object({ pullSecretRef: z.object({ name: z.string().default('') }) }).optional(),
      })
      .optional()
      .describe("One more pull secret, in the manager's namespace."),
    runtime: z
      .object({ configRef: RuntimeConfigReference.optional() })
      .optional()
      .describe("A DeploymentRuntimeConfig that is used instead of the package's own."),
    verification: z
      .object({
        provider: z.enum(['Cosign']),
        cosign: z.object({ authorities: z.array(CosignAuthority) }).optional(),
      })
      .optional()
      .describe('Signatures that an image must have. One passing authority suffices.'),
  }),
}).describe('Sets how the images under a prefix are found, pulled, verified and run.');
export type ImageConfig = z.infer<typeof ImageConfig>;

export const IMAGE_CONFIGS = defineKind({
  group: PKG_GROUP,
  version: 'v1beta1',
  kind: 'ImageConfig',
  plural: 'imageconfigs',
  categories: ['crossplane'],
  schema: ImageConfig,
});
