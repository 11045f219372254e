package main

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/host/server"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/witness/cosigner"
)

// inImage is set by the linker for the container image. An empty folder there is more
// likely a volume that wasn't mounted than the place for new logs.
var inImage string

func newServeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run logs on this machine",
		Long: `Run the logs of a config file, with everything kept in one data folder. With no
config file, and a folder that has never had one, run one log, demo, that anyone who
can reach it may write to.

With --database, --bucket and --seed, which kiln init has prepared, the logs are kept
there instead, and any number of replicas can serve them.

A 200 or a 202 means that the entry is on disk. On Ctrl-C or SIGTERM, writers who
are waiting get their answers first. SIGHUP reloads the config file. Prometheus
can scrape /metrics, and a load balancer can ask /healthz and /readyz.`,
		Example: `  kiln serve
  kiln serve --config logs.yaml --data /var/lib/kiln --url https://logs.example.com
  kiln serve --database postgres://kiln@db/kiln --bucket s3://logs/kiln --seed kiln.seed`,
		Args: cobra.NoArgs,
	}
	path := configFlag(cmd)
	at := storageFlags(cmd, ".kiln", "the data folder, `DIR`")
	listen := cmd.Flags().String("listen", "127.0.0.1:8080", "the `HOST:PORT` to listen on; port 0 picks a free one")
	base := cmd.Flags().String("url", "", "the base `URL` that clients use, behind a proxy (default: from --listen)")
	reads := cmd.Flags().String("read-url", "", "with --bucket, the `URL` of a CDN that serves its folder public/")
	metrics := cmd.Flags().String("metrics-listen", "", "move /metrics to a `HOST:PORT` of its own, where private logs show too")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		hangUps := catchHangUps()
		if err := cmp.Or(checkAddress("listen", *listen), checkAddress("metrics-listen", cmp.Or(*metrics, ":0")), checkServeURLs(*base, *reads, at.IsCluster())); err != nil {
			return err
		} else if os.Getenv(databaseVariable) != "" && !at.IsCluster() && !cmd.Flags().Changed("data") {
			return usagef("$%s is set, so give --bucket and --seed too, or --data for a data folder", databaseVariable)
		}
		demo := lacksConfig(cmd, *path)
		c, err := loadConfigOrDemo(cmd, *path)
		if err != nil {
			return err
		}
		shown := server.Site{Config: &config.Config{}}
		// show describes the logs that are new or changed.
		show := func(site server.Site) {
			exposed := *base != "" || !site.Address.IP.IsLoopback()
			for _, log := range site.Config.Logs {
				if was, err := shown.Config.Log(log.Name); err == nil && was.Digest == log.Digest {
					continue
				}
				if exposed && len(log.Writers) == 0 && !log.Frozen {
					fmt.Fprintf(cmd.ErrOrStderr(), "warning: anyone who can reach this server may add to log %q; `kiln token` makes a token to list under writers\n", log.Name)
				}
				printServedLog(cmd.OutOrStdout(), log, site)
			}
			printServedWitness(cmd.OutOrStdout(), site, shown)
			shown = site
		}
		return server.Run(cmd.Context(), server.Options{
			Config: c, Demo: demo, Data: at.Data, NoNewSeed: inImage != "", Cluster: at.Cluster,
			Listen: *listen, MetricsListen: *metrics, URL: strings.TrimSuffix(*base, "/"), ReadURL: strings.TrimSuffix(*reads, "/"),
			Logger: slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)),
			Ready: func(site server.Site) {
				show(site)
				if site.MetricsAddress != nil {
					fmt.Fprintf(cmd.OutOrStdout(), "Metrics are at http://%s/metrics.\n", site.MetricsAddress)
				}
				fmt.Fprintf(cmd.OutOrStdout(), "Listening on %s, with data in %s. Ctrl-C stops.\n", site.Address, escape(cmp.Or(at.Data, at.Cluster.Bucket)))
			},
			// A file that has gone is an error here: the demo is open to anyone.
			Reload: hangUps, Load: func() (*config.Config, error) { return loadConfig(*path) }, Reloaded: show,
		})
	}
	return cmd
}

// catchHangUps lasts until the process ends, so that SIGHUP kills it neither as
// it starts nor as it stops. One that comes during a reload brings another.
func catchHangUps() <-chan os.Signal {
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	// A reload prints, and whoever read the first lines may have gone.
	signal.Ignore(syscall.SIGPIPE)
	return hangUps
}

func checkAddress(flag, address string) error {
	_, port, err := net.SplitHostPort(address)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
		return usagef("--%s takes a host and a port, such as 127.0.0.1:8080, or :8080 for every address; got %.100q", flag, address)
	}
	return nil
}

// readURL may have a path, in characters that need no escaping.
var readURL = regexp.MustCompile(`^https?://[A-Za-z0-9.:\[\]-]+(/[A-Za-z0-9._=~-]+)*/?$`)

func checkServeURLs(base, reads string, isCluster bool) error {
	switch {
	// The API's redirects and Location headers start at the root, so a path can't work.
	case base != "" && !admin.IsSiteURL(base):
		return usagef("--url takes a scheme and a host with no path, such as https://logs.example.com")
	case reads != "" && !isCluster:
		return usagef("--read-url is for a CDN in front of a bucket; for a data folder, put the CDN in front of the server, and name it with --url")
	case reads != "" && !readURL.MatchString(reads):
		return usagef("--read-url takes a URL with no query, such as https://cdn.example.com")
	case reads != "" && strings.EqualFold(strings.TrimSuffix(reads, "/"), strings.TrimSuffix(base, "/")):
		return usagef("--read-url is the same as --url, so reads would be sent round in a circle; leave it out")
	}
	return nil
}

func printServedLog(w io.Writer, log *config.Log, site server.Site) {
	logURL := site.URL + "/logs/" + log.Name
	fmt.Fprintf(w, "Log %s\n", log.Name)
	printField(w, "url", logURL)
	for _, key := range site.Keys[log.Name] {
		printField(w, "key", key)
	}
	var token, readToken string
	if len(log.Writers) > 0 {
		token = `-H "Authorization: Bearer $KILN_TOKEN" `
	}
	if log.Private() {
		readToken = `-H "Authorization: Bearer $KILN_READ_TOKEN" `
		printField(w, "private", "only its readers can read it, and its metrics are at "+logURL+"/metrics")
	}
	if !log.Frozen && slices.ContainsFunc(log.Kind.Routes(), func(r kind.Route) bool { return r.Path == "add" }) {
		printField(w, "try", "curl "+token+"--data-binary hello "+logURL+"/add")
	} else {
		printField(w, "try", "curl "+readToken+logURL+"/checkpoint")
	}
	fmt.Fprintln(w)
}

// printServedWitness describes a site's witness, if it is new or its list has changed size.
func printServedWitness(w io.Writer, site, since server.Site) {
	now := site.Config.Witness
	if now == nil || slices.Equal(site.WitnessKeys, since.WitnessKeys) && len(now.Logs) == len(since.Config.Witness.Logs) {
		return
	}
	fmt.Fprintf(w, "Witness %s, for %s\n", now.Name, count(int64(len(now.Logs)), "log", "logs"))
	printField(w, "prefix", site.URL+cosigner.Path)
	// The ML-DSA-44 key would fill the screen.
	printField(w, "cosigns", site.WitnessKeys[0])
	fmt.Fprintln(w)
}
