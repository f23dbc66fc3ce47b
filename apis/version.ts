/** xfam's version. A test keeps it equal to that of package.json and of the chart. */
export const VERSION = '0.2.0';

/** The Crossplane version whose APIs xfam serves. A package's `crossplane.version` is checked against it. */
export const CROSSPLANE_VERSION = 'v2.3.4';
