package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// mirrorPatience bounds the wait for another process, which has the file open only briefly.
const mirrorPatience = time.Second

// The mirror's buckets. Their names carry the format, so that releases can share a file.
var (
	clustersBucket  = []byte("v1/clusters")  // cluster ID -> Cluster
	endpointsBucket = []byte("v1/endpoints") // endpoint -> cluster ID
)

func instancesBucket(clusterID string) []byte { return []byte("v1/instances/" + clusterID) } // Key -> Mirrored

// Cluster identifies a cluster in the mirror.
type Cluster struct {
	// ID is the UID of the kube-system namespace. If it is empty, the cluster is known by Endpoint.
	ID string `json:"id"`
	// Endpoint is a digest of the server's URL and CA.
	Endpoint string `json:"endpoint"`
	// Server and Context are for display.
	Server  string    `json:"server"`
	Context string    `json:"context"`
	Seen    time.Time `json:"seen"`
}

// Mirrored is the local copy of a record. It holds no secrets.
type Mirrored struct {
	Summary Summary `json:"summary"`
	History []Event `json:"history,omitempty"`
}

// Mirror is this machine's copy of what is installed. Its file can be deleted
// at any time, and is started afresh when it is corrupt.
type Mirror struct{ Path string }

// PutRecords notes the records' present state.
func (m Mirror) PutRecords(cluster Cluster, records []*Record) error {
	return m.updateCluster(cluster, func(instances *bolt.Bucket) error {
		for _, r := range records {
			var err error
			if r.Stored() {
				err = putJSON(instances, r.Key.String(), Mirrored{r.Summary(), r.Events()})
			} else {
				err = instances.Delete([]byte(r.Key.String()))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// PutList notes the result of [Store.List], dropping what is no longer there.
func (m Mirror) PutList(cluster Cluster, namespace string, summaries []Summary) error {
	return m.updateCluster(cluster, func(instances *bolt.Bucket) error {
		known, err := allJSON[Mirrored](instances)
		if err != nil {
			return err
		}
		histories := map[Key][]Event{}
		for _, old := range known {
			if key := old.Summary.Key(); key.Within(namespace) {
				histories[key] = old.History
				if err := instances.Delete([]byte(key.String())); err != nil {
					return err
				}
			}
		}
		for _, summary := range summaries {
			if err := putJSON(instances, summary.Key().String(), Mirrored{summary, histories[summary.Key()]}); err != nil {
				return err
			}
		}
		return nil
	})
}

// Within reports whether a list of the namespace, or of all if it is empty, includes the instance.
func (k Key) Within(namespace string) bool {
	return namespace == "" || k.Namespace == namespace || k.ClusterScoped()
}

func (m Mirror) updateCluster(cluster Cluster, change func(instances *bolt.Bucket) error) error {
	return m.transact(func(tx *bolt.Tx) error {
		endpoints, err := tx.CreateBucketIfNotExists(endpointsBucket)
		if err != nil {
			return err
		}
		if cluster.ID == "" {
			cluster.ID = cluster.Endpoint
			if known := endpoints.Get([]byte(cluster.Endpoint)); known != nil {
				cluster.ID = string(known)
			}
		}
		clusters, err := tx.CreateBucketIfNotExists(clustersBucket)
		if err != nil {
			return err
		}
		instances, err := tx.CreateBucketIfNotExists(instancesBucket(cluster.ID))
		if err != nil {
			return err
		}
		cluster.Seen = time.Now().UTC().Truncate(time.Second)
		return errors.Join(endpoints.Put([]byte(cluster.Endpoint), []byte(cluster.ID)), putJSON(clusters, cluster.ID, cluster), change(instances))
	})
}

// MirroredCluster is all that the mirror knows of one cluster.
type MirroredCluster struct {
	Cluster
	Instances []Mirrored
}

// Read returns the cluster that was last seen at an endpoint, or every cluster if endpoint is empty.
func (m Mirror) Read(endpoint string) ([]MirroredCluster, error) {
	var found []MirroredCluster
	err := m.transact(func(tx *bolt.Tx) error {
		found = nil
		clusters, err := allJSON[Cluster](tx.Bucket(clustersBucket))
		if err != nil {
			return err
		}
		if endpoints := tx.Bucket(endpointsBucket); endpoint != "" && endpoints != nil {
			id := string(endpoints.Get([]byte(endpoint)))
			clusters = slices.DeleteFunc(clusters, func(c Cluster) bool { return c.ID != id })
		}
		for _, cluster := range clusters {
			instances, err := allJSON[Mirrored](tx.Bucket(instancesBucket(cluster.ID)))
			if err != nil {
				return err
			}
			found = append(found, MirroredCluster{cluster, instances})
		}
		return nil
	})
	return found, err
}

func (m Mirror) transact(work func(*bolt.Tx) error) error {
	if err := os.MkdirAll(filepath.Dir(m.Path), 0o700); err != nil {
		return err
	}
	err := m.attempt(work)
	if errors.Is(err, bolterrors.ErrTimeout) {
		return fmt.Errorf("another process is using %s; try again", m.Path)
	}
	if err != nil && os.Remove(m.Path) == nil {
		err = m.attempt(work)
	}
	return err
}

// attempt turns the panics and memory faults with which bbolt meets a corrupt file into errors.
func (m Mirror) attempt(work func(*bolt.Tx) error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s is corrupt: %v", m.Path, cause)
		}
	}()
	db, err := bolt.Open(m.Path, 0o600, &bolt.Options{Timeout: mirrorPatience, NoSync: true, NoGrowSync: true})
	if err != nil {
		return err
	}
	return errors.Join(db.Update(work), db.Close())
}

func putJSON[T any](bucket *bolt.Bucket, key string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return bucket.Put([]byte(key), data)
}

func allJSON[T any](bucket *bolt.Bucket) ([]T, error) {
	if bucket == nil {
		return nil, nil
	}
	var values []T
	err := bucket.ForEach(func(_, data []byte) error {
		values = append(values, *new(T))
		return json.Unmarshal(data, &values[len(values)-1])
	})
	return values, err
}
