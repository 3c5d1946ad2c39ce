/* Stands in for DLPack while the ABI is described, so that the description holds for all of its
 * versions. kops.h only points to these types, and client.h asserts their layout. */
typedef struct DLTensor DLTensor;
typedef struct DLDevice DLDevice;
