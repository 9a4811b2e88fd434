// Package serve is the command that runs a broker until a signal or a fault stops it.
package serve

import (
	"context"
	"errors"
	"log/slog"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/quorum/seat"
	"github.com/millrace-broker/millrace/server"
)

// Command returns "millrace serve".
func Command() *cobra.Command {
	var logging logFlags
	cmd := &cobra.Command{
		Use:   "serve [server.properties]",
		Short: "Run a broker",
		Long: `Run a broker, with Kafka's settings from a file, from KAFKA_* variables and from --override.
Each of these wins over the one before it.

With process.roles the node is part of a cluster that needs nothing else, and with zookeeper.connect of one on
ZooKeeper. Without either the broker stands alone. By default it then listens on 127.0.0.1:9092
and keeps its data in ./millrace-data.

SIGTERM, SIGINT or SIGHUP starts a controlled shutdown. A second SIGTERM or SIGINT ends the process at once,
and the next start recovers the logs. SIGUSR1 frees unused memory and logs what is still in use.

The default limits shrink to fit GOMEMLIMIT, or else three quarters of a container's memory.`,
		Example: `  millrace serve
  millrace serve config/server.properties
  millrace serve --override log.dirs=/var/lib/millrace --override num.partitions=6`,
	}
	sources := cli.AddBrokerSettings(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		newLogger, err := logging.parse()
		if err != nil {
			return err
		}
		signal.Ignore(syscall.SIGPIPE) // or Go ends the process when the reader of the log goes away
		direct := newLogger(cmd.ErrOrStderr())
		queue := newLogQueue(cmd.ErrOrStderr(), func(lines int) {
			direct.Warn("dropped lines of the log, as standard error was not read", "lines", lines)
		})
		defer queue.finish()
		cmd.SetErr(queue)
		logger := newLogger(queue)
		err = run(cmd.Context(), server.Options{
			File: sources.File, Environ: sources.Environ, Settings: sources.Overrides, DefaultHTTP: true, Logger: logger,
		})
		if _, json := logger.Handler().(*slog.JSONHandler); json && err != nil {
			logger.Error("exiting", "error", err) // a collector of JSON would miss the plain line that follows
		}
		return err
	}
	logging.addTo(cmd)
	return cmd
}

func run(ctx context.Context, options server.Options) error {
	ctx, restoreSignals := cli.Interruptible(ctx)
	defer restoreSignals()

	limitMemory(options.Logger)
	defer reportMemoryOnSignal(options.Logger)()
	broker, err := server.Start(quorum.WithSeatTaker(config.FromCommandLine(ctx), seat.Take), options)
	if err != nil {
		if ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))) {
			return nil // asked to stop while starting
		}
		return err
	}
	select {
	case <-ctx.Done():
		options.Logger.Debug("asked to stop", "cause", context.Cause(ctx))
	case <-broker.Done():
	}
	return broker.Close() // also reports a fault that stopped the broker
}
