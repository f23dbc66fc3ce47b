// The fields of a DeploymentSpec, which xfam's CRD leaves open, from the models of the Kubernetes client.
import { z } from 'zod';

const Model = z.array(z.object({ baseName: z.string(), type: z.string() }));

const SCALARS: Readonly<Record<string, z.ZodType>> = { string: z.string(), number: z.number(), boolean: z.boolean() };

/** A quantity such as `cpu: 1` may be a number, although the client's models call it a string. */
const QUANTITIES = new Set(['limits', 'requests', 'overhead', 'sizeLimit', 'divisor']);

/** Every field is optional: a template need not be a whole Deployment. */
export async function deploymentSpecSchema(): Promise<z.ZodType> {
  const models: Record<string, unknown> = await import('@kubernetes/client-node/dist/gen/models/all.js');

  const schemaOf = (type: string): z.ZodType => {
    const item = /^Array<(.*)>$/.exec(type)?.[1];
    if (item) return z.array(schemaOf(item));
    const entry = /^\{ \[key: string\]: (.*); \}$/.exec(type)?.[1];
    if (entry) return z.record(z.string(), schemaOf(entry));
    const model = models[type];
    const fields = Model.safeParse(typeof model === 'function' && Reflect.get(model, 'attributeTypeMap')).data;
    if (!fields) return SCALARS[type] ?? z.unknown();
    const field = (name: string, inner: string) =>
      QUANTITIES.has(name) && inner.includes('string') ? z.unknown() : schemaOf(inner);
    return z.object(
      Object.fromEntries(fields.map(({ baseName, type: inner }) => [baseName, field(baseName, inner).optional()])),
    );
  };
  return schemaOf('V1DeploymentSpec');
}
