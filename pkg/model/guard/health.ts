// Whether the deletion guard works.

/**
 * - `absent`: the cluster has no webhook configuration for it, as with a bare `xfam run`.
 * - `failing`: the API server gets no answer from it, and so refuses every guarded deletion.
 * - `untested`: the user lacks the permission that the test needs.
 */
export type GuardHealth =
  { readonly state: 'working' | 'absent' } | { readonly state: 'failing' | 'untested'; readonly cause: string };
