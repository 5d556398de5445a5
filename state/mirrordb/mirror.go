// Package mirrordb keeps this machine's copy of the summaries and histories that it has seen. It is not for import.
package mirrordb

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

	"kpkg.dev/kpkg/state"
)

// mirrorLockTimeout bounds the wait for another process, which has the file open only briefly.
const mirrorLockTimeout = time.Second

// The mirror's buckets. Their names carry the format, so that releases can share a file.
var (
	clustersBucket  = []byte("v1/clusters")  // cluster ID -> Cluster
	endpointsBucket = []byte("v1/endpoints") // endpoint -> cluster ID
)

// vanishedBucket holds the last summary of each record that a list no longer found, or couldn't read.
func vanishedBucket(clusterID string) []byte { return []byte("v1/vanished/" + clusterID) } // Key -> Summary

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

// Mirror is this machine's copy of what is installed. Its file can be deleted
// at any time, and is started afresh when it is corrupt.
type Mirror struct{ Path string }

// PutRecords notes the records' present state.
func (m Mirror) PutRecords(cluster Cluster, records []*state.Record) error {
	return m.updateCluster(cluster, func(instances, _ *bolt.Bucket) error {
		for _, r := range records {
			var err error
			if r.Stored() {
				err = putJSON(instances, r.Key.String(), state.Mirrored{Summary: r.Summary(), History: r.Events()})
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

// PutList notes the result of [state.Store.List], dropping what is no longer there.
func (m Mirror) PutList(cluster Cluster, namespace string, summaries []state.Summary) error {
	return m.updateCluster(cluster, func(instances, vanished *bolt.Bucket) error {
		known, err := allJSON[state.Mirrored](instances)
		if err != nil {
			return err
		}
		histories, readable := map[state.Key][]state.Event{}, map[state.Key]bool{}
		for _, summary := range summaries {
			readable[summary.Key()] = !summary.Status.Unreadable()
		}
		for _, old := range known {
			if key := old.Summary.Key(); key.Within(namespace) {
				histories[key] = old.History
				err := instances.Delete([]byte(key.String()))
				if err == nil && old.Summary.Release.Version != "" && !readable[key] {
					err = putJSON(vanished, key.String(), old.Summary)
				}
				if err != nil {
					return err
				}
			}
		}
		for _, summary := range summaries {
			if err := putJSON(instances, summary.Key().String(), state.Mirrored{Summary: summary, History: histories[summary.Key()]}); err != nil {
				return err
			}
		}
		return nil
	})
}

func (m Mirror) updateCluster(cluster Cluster, change func(instances, vanished *bolt.Bucket) error) error {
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
		vanished, err := tx.CreateBucketIfNotExists(vanishedBucket(cluster.ID))
		if err != nil {
			return err
		}
		cluster.Seen = time.Now().UTC().Truncate(time.Second)
		return errors.Join(endpoints.Put([]byte(cluster.Endpoint), []byte(cluster.ID)), putJSON(clusters, cluster.ID, cluster), change(instances, vanished))
	})
}

// MirroredCluster is all that the mirror knows of one cluster.
type MirroredCluster struct {
	Cluster
	Instances []state.Mirrored
	// Vanished holds instances as they were before their records were gone or damaged.
	Vanished []state.Summary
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
			instances, err := allJSON[state.Mirrored](tx.Bucket(instancesBucket(cluster.ID)))
			if err != nil {
				return err
			}
			vanished, err := allJSON[state.Summary](tx.Bucket(vanishedBucket(cluster.ID)))
			if err != nil {
				return err
			}
			found = append(found, MirroredCluster{cluster, instances, vanished})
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
	db, err := bolt.Open(m.Path, 0o600, &bolt.Options{Timeout: mirrorLockTimeout, NoSync: true, NoGrowSync: true})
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
